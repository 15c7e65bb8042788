// Draws an editor's state, and keeps its keys and its wheel from the canvas where they are the editor's own.

import { app } from "../../scripts/app.js";
import { slotName, SubjectList } from "./editor_subjects.js";
import { WordList } from "./editor_words.js";
import { element } from "./panel.js";

// ComfyUI would delete or move the node, or pan the canvas. Tab and all shortcuts go on to it.
const OWN_KEYS = /^(Delete|Backspace|Enter| |Arrow\w+|Home|End|\d)$/;

export class EditorView {
  constructor(state) {
    this.state = state;
    this.lists = [new SubjectList(state), new WordList(state)];
    const button = (className, text, title, onclick) => {
      const made = element("button", { className, title, onclick }, text);
      made.dataset.control = text;
      return made;
    };
    const startSubject = () => state.setBrush(Infinity);
    this.newSubject = button("conform-brush conform-new", "+ subject", "Then click its words", startSubject);
    this.automatic = button("conform-automatic", "Automatic", "Find the subjects for me", () => state.useAutomatic());
    this.retry = button("conform-retry", "Try again", "", () => state.refresh());
    this.hint = element("span", { className: "conform-hint" });
    this.status = element("div", { className: "conform-status", role: "status" });
    const bar = element("div", { className: "conform-bar" }, this.newSubject, this.hint, this.retry, this.automatic);
    const [subjects, words] = this.lists.map((list) => list.element);
    // The words come first, so that a new row does not move them from under the pointer.
    this.element = element("div", { className: "conform-editor" }, words, bar, subjects, this.status);
    this.element.addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const choosesInMenu = event.target.matches("select") && event.key.length === 1;
      if (choosesInMenu || OWN_KEYS.test(event.key)) event.stopPropagation();
    });
  }

  /** The name of the control that has the keyboard, which outlives the control itself. */
  get focused() {
    return this.element.contains(document.activeElement) ? document.activeElement.dataset.control : undefined;
  }

  focus(name) {
    (this.element.querySelector(`[data-control="${name}"]`) ?? this.newSubject).focus();
  }

  draw() {
    const { chips, brush, inputs, failure, isEditable } = this.state;
    const { focused } = this;
    for (const list of this.lists) list.draw();
    this.newSubject.disabled = !isEditable;
    this.newSubject.ariaPressed = isEditable && brush.subject === chips.subjects.length;
    this.automatic.disabled = inputs.groupsLinked;
    this.automatic.ariaPressed = chips.automatic;
    this.retry.hidden = !failure;
    this.hint.textContent = isEditable && chips.words.length && !failure ? `Click words for ${slotName(brush)}` : "";
    const error = failure || chips.error;
    const note = inputs.onlyForMasks && chips.subjects.length === 1 ? "" : chips.note; // a mask needs no second subject
    this.status.textContent = this.status.title = [source(inputs), error || note].filter(Boolean).join(" ");
    this.status.classList.toggle("conform-error", Boolean(error));
    if (focused && !this.focused) this.focus(focused);
  }
}

function source({ prompt, groups, promptLinked, groupsLinked }) {
  if (!promptLinked && !groupsLinked) return "";
  const linked = promptLinked ? "The text comes from another node" : "The groups come from another node";
  const hasRun = prompt !== undefined && groups !== undefined;
  return hasRun ? `${linked}: this is the last run's.` : `${linked}. Run once to see its words.`;
}

/** Scrolls a list that overflows, or else zooms the canvas. It listens on the window to come before Nodes 2.0. */
export function shareWheel() {
  const onWheel = (event) => {
    if (!event.target.closest?.(".conform-editor")) return;
    event.stopPropagation();
    const box = event.target.closest(".conform-subjects, .conform-words, .conform-status");
    const isVertical = Math.abs(event.deltaY) >= Math.abs(event.deltaX);
    if (box && box.scrollHeight > box.clientHeight && isVertical && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    app.canvas.processMouseWheel(event);
  };
  window.addEventListener("wheel", onWheel, { capture: true, passive: false });
}
