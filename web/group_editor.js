// The prompt's words as chips. Python finds and writes the groups; this only shows them and sets the groups text.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { addPanel, after, element, inGroup } from "./panel.js";

const KEYS_HELP = "Arrows choose a word, 1 to 9 put it in that group, and 0 takes it out.";
const NO_CHIPS = { words: [], automatic: true, editable: false, note: "", error: "" };

app.registerExtension({
  name: "conform.editor",
  init() {
    document.head.append(element("link", { rel: "stylesheet", href: new URL("group_editor.css", import.meta.url) }));
  },
  nodeCreated(node) {
    if (node.comfyClass === "ConformTokenGroups") new GroupEditor(node);
  },
});

class GroupEditor {
  chips = NO_CHIPS;
  brush = 0; // the group that a click puts a word in
  cursor = 0; // the word that Tab reaches
  lastRun = {}; // the text and groups that the node last ran with
  work = Promise.resolve();
  refreshIsDue = false;

  constructor(node) {
    this.node = node;
    this.brushes = element("div", { className: "conform-brushes", role: "group", ariaLabel: "Group to add words to" });
    this.automatic = element("button", { className: "conform-automatic", title: "Find the groups automatically" });
    this.automatic.append("Automatic");
    this.words = element("div", { className: "conform-words", role: "toolbar", ariaLabel: `Words. ${KEYS_HELP}` });
    this.words.dataset.captureWheel = true;
    this.status = element("div", { className: "conform-status", role: "status" });
    const bar = element("div", { className: "conform-bar" }, this.brushes, this.automatic);
    const editor = element("div", { className: "conform-editor" }, bar, this.words, this.status);

    this.automatic.onclick = () => this.inTurn(() => this.write(""));
    this.words.onkeydown = (event) => this.onKey(event);
    // Space would start panning the canvas.
    editor.onkeydown = (event) => [" ", "Enter"].includes(event.key) && event.stopPropagation();
    this.widget("groups").options.getMaxHeight = () => 76;
    addPanel(node, "conform_editor", editor, { minHeight: 130, minWidth: 400 });

    const refresh = () => this.refresh();
    after(this.widget("text"), "callback", refresh);
    after(this.widget("groups"), "callback", refresh);
    for (const event of ["onAdded", "onConfigure", "onConnectionsChange"]) after(node, event, refresh);
    after(node, "onExecuted", (output) => {
      this.lastRun = { text: output?.text_used?.[0], groups: output?.groups?.[0] };
      refresh();
    });
  }

  widget(name) {
    return this.node.widgets.find((widget) => widget.name === name);
  }

  isLinked(name) {
    return this.node.inputs.some((input) => input.name === name && input.link != null);
  }

  value(name) {
    return this.isLinked(name) ? this.lastRun[name] : String(this.widget(name).value ?? "");
  }

  /** One request at a time, so that quick clicks build on each other. */
  inTurn(task) {
    this.work = this.work.then(task).catch((error) => this.show({ ...this.chips, error: error.message }));
  }

  async ask(move) {
    const [prompt, groups] = [this.value("text"), this.value("groups")];
    if (prompt === undefined || groups === undefined) {
      return { ...NO_CHIPS, note: "The text comes from another node. Run once to see its words." };
    }
    const response = await api.fetchApi("/conform/groups", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ prompt, groups, ...move }),
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  refresh() {
    if (this.refreshIsDue) return;
    this.refreshIsDue = true;
    this.inTurn(async () => {
      this.refreshIsDue = false;
      this.show(await this.ask());
    });
  }

  /** `target` gives the group once the earlier moves are done, or null for none. */
  move(word, target) {
    this.inTurn(async () => {
      if (!this.isEditable() || !this.chips.words[word]) return;
      const group = target();
      const chips = await this.ask({ word, group });
      this.brush = chips.words[word].group ?? this.brush;
      this.show(chips);
      this.write(chips.groups);
    });
  }

  write(groups) {
    // These put the change in the undo history.
    app.canvas.emitBeforeChange();
    this.widget("groups").value = groups;
    app.canvas.emitAfterChange();
    this.refresh();
  }

  isEditable() {
    return this.chips.editable && !this.isLinked("groups");
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const last = this.chips.words.length - 1;
    const { cursor } = this;
    const places = { ArrowLeft: cursor - 1, ArrowUp: cursor - 1, ArrowRight: cursor + 1, ArrowDown: cursor + 1 };
    const place = { ...places, Home: 0, End: last }[event.key];
    if (place !== undefined) this.words.children[place]?.focus();
    else if (/^[1-9]$/.test(event.key)) this.move(cursor, () => event.key - 1);
    else if (["0", "Delete", "Backspace"].includes(event.key)) this.move(cursor, () => null);
    else return;
    // Delete would remove the node.
    event.stopPropagation();
    event.preventDefault();
  }

  show(chips) {
    this.chips = chips;
    const count = Math.max(-1, ...chips.words.map((word) => word.group ?? -1)) + 1;
    this.brush = Math.min(this.brush, count);
    this.cursor = Math.max(0, Math.min(this.cursor, chips.words.length - 1));
    keepButtons(this.brushes, count + 1, (button, group) => this.drawBrush(button, group, group === count));
    keepButtons(this.words, chips.words.length, (button, index) => this.drawWord(button, index));
    this.words.ariaDisabled = !this.isEditable();
    this.automatic.ariaPressed = chips.automatic;
    this.automatic.disabled = this.isLinked("groups");
    this.status.textContent = this.status.title = chips.error || chips.note || this.hint(count);
    this.status.classList.toggle("conform-error", Boolean(chips.error));
  }

  hint(count) {
    if (this.isLinked("groups")) return "The groups come from another node. These are from the last run.";
    if (this.brush === count) return "Click a word to start a new group.";
    return `Click a word to put it in group ${this.brush + 1}, or take it out.`;
  }

  drawBrush(button, group, isNew) {
    inGroup(button, group).className = isNew ? "conform-brush conform-new" : "conform-brush";
    button.textContent = isNew ? "+" : group + 1;
    button.ariaLabel = button.title = isNew ? "New group" : `Group ${group + 1}`;
    button.ariaPressed = group === this.brush;
    button.disabled = !this.isEditable();
    button.onclick = () =>
      this.inTurn(() => {
        this.brush = group;
        this.show(this.chips);
      });
  }

  drawWord(button, index) {
    const { text, group } = this.chips.words[index];
    const label = `${text}, ${group === null ? "no group" : `group ${group + 1}`}`;
    button.tabIndex = index === this.cursor ? 0 : -1;
    if (button.ariaLabel === label) return;
    button.textContent = text;
    if (group === null) delete button.dataset.group;
    else inGroup(button, group);
    button.className = "conform-word";
    button.title = KEYS_HELP;
    button.ariaLabel = label;
    button.onclick = () => this.move(index, () => (this.chips.words[index].group === this.brush ? null : this.brush));
    button.onfocus = () => {
      this.words.children[this.cursor].tabIndex = -1;
      this.cursor = index;
      button.tabIndex = 0;
    };
  }
}

/** Reuses the buttons that are there, which keeps the keyboard focus and the scroll position. */
function keepButtons(parent, count, draw) {
  while (parent.children.length > count) parent.lastChild.remove();
  while (parent.children.length < count) parent.append(element("button"));
  [...parent.children].forEach(draw);
}
