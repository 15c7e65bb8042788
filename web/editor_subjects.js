// The editor's list of subjects: a row for each, with its owner, parts, place and count.

import { phrasesOf } from "./editor_state.js";
import { element, inGroup } from "./panel.js";

const PLACES = ["left", "right", "top", "bottom", "centre", "top left", "top right", "bottom left", "bottom right"];
const COUNTS = ["2", "3", "4", "5"];

export const partLetter = (phrase) => (phrase ? String.fromCharCode(97 + ((phrase - 1) % 26)) : "");
export const slotName = ({ subject, phrase }) =>
  `subject ${subject + 1}${phrase ? `, part ${partLetter(phrase)}` : ""}`;

export class SubjectList {
  element = element("div", { className: "conform-subjects", role: "list" });

  constructor(state) {
    this.state = state;
  }

  draw() {
    const { chips, brush, isEditable } = this.state;
    const rows = chips.subjects.map((subject) => ({
      labels: phrasesOf(subject).map((phrase) => labelOf(phrase, chips.words)),
      place: PLACES.find((name) => isPlace(name, subject.place)) ?? subject.place.join(" "),
      count: String(subject.count || ""),
    }));
    // New buttons would lose a click that is under way, and close an open menu.
    if (JSON.stringify(rows) !== this.drawn) this.element.replaceChildren(...rows.map((row, at) => this.row(row, at)));
    this.drawn = JSON.stringify(rows);
    for (const control of this.element.querySelectorAll("button, select")) control.disabled = !isEditable;
    for (const button of this.element.querySelectorAll(".conform-brush")) {
      button.ariaPressed = isEditable && button.dataset.control === `${brush.subject} ${brush.phrase}`;
    }
    const row = this.element.children[brush.subject];
    if (row && brush.subject !== this.scrolledTo) {
      const { scrollTop, clientHeight } = this.element;
      const least = row.offsetTop + row.offsetHeight - clientHeight;
      this.element.scrollTop = Math.min(row.offsetTop, Math.max(scrollTop, least));
    }
    this.scrolledTo = row && brush.subject;
  }

  row({ labels, place, count }, subject) {
    const { state } = this;
    const name = `subject ${subject + 1}`;
    const control = (key, tag, properties, ...children) => {
      const made = element(tag, { ariaLabel: properties.title, ...properties }, ...children);
      made.dataset.control = `${subject} ${key}`;
      return made;
    };
    const brush = (label, phrase) => {
      const ariaLabel = `${slotName({ subject, phrase })}: ${label || "no words"}`;
      const className = `conform-brush ${phrase ? "conform-part" : "conform-owner"}`;
      const title = `${ariaLabel}. Choose it, then click words. Delete removes it.`;
      const tag = element("b", {}, partLetter(phrase) || subject + 1);
      const button = control(phrase, "button", { className, ariaLabel, title }, tag, label);
      button.onclick = () => state.setBrush(subject, phrase);
      button.onkeydown = (event) => {
        if (["Delete", "Backspace"].includes(event.key)) state.delete(subject, phrase);
      };
      return button;
    };
    const menu = (kind, chosen, choices, choose) => {
      const options = [...new Set(["", ...choices, chosen])].map((value) => new Option(value || `any ${kind}`, value));
      const select = control(kind, "select", { title: `The ${kind} of ${name}` }, ...options);
      select.value = chosen;
      select.classList.toggle("conform-unset", !chosen);
      select.onchange = () => state.mark(subject, { [kind]: choose(select.value) });
      return select;
    };
    const newPart = { className: "conform-brush conform-new", title: `New part of ${name}, such as its hair or coat` };
    newPart.onclick = () => state.setBrush(subject, labels.length);
    const phrases = [...labels.map(brush), control(labels.length, "button", newPart, "+ part")];
    const row = element(
      "div",
      { className: "conform-subject", role: "listitem" },
      element("div", {}, ...phrases),
      menu("place", place, PLACES, (value) => value.split(" ").filter(Boolean)),
      menu("count", count, COUNTS, Number),
      control("delete", "button", { title: `Delete ${name}`, onclick: () => state.delete(subject) }, "\u00d7"),
    );
    return inGroup(row, subject);
  }
}

const isPlace = (name, place) => name.split(" ").sort().join() === [...place].sort().join();

/** Neighbours stay joined as in the prompt: t-shirt. */
function labelOf(phrase, words) {
  const isJoined = (index) => phrase.includes(index - 1) && /^-?$/.test(words[index].before);
  return phrase.map((index) => (isJoined(index) ? words[index].before : " ") + words[index].text).join("").trim();
}
