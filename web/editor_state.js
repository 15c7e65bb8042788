// All that one group editor knows. Clicks change the scene here at once; Python reads and writes the groups text.

import { api } from "../../scripts/api.js";

const NO_CHIPS = { words: [], tail: "", subjects: [], automatic: true, editable: false, note: "", error: "" };
const NO_ANSWER = "ComfyUI did not answer, so the groups may be out of date. Check that it is running, then try again.";

/** A subject's lists of word indices: the owner's, then each part's. */
export const phrasesOf = ({ owner, parts }) => [owner, ...parts];

export class EditorState {
  inputs = {}; // the node's prompt and groups, and how it is wired
  chips = NO_CHIPS;
  prompt = ""; // the one that the chips show
  // The groups or subjects as the user last chose them, and the prompt of that time. Edits to the prompt are followed
  // from here and not from key to key, so a word that is deleted and typed again is not lost.
  chosen = null;
  brush = { subject: 0, phrase: 0 }; // where a click puts a word; one past the last is a new subject or part
  failure = "";
  isStale = false;
  work = null;

  /** `draw()` follows every change. `write(groups, byClick)` sets the node's groups text. */
  constructor({ draw, write }) {
    Object.assign(this, { draw, write });
  }

  get isEditable() {
    return this.chips.editable && !this.inputs.groupsLinked;
  }

  /** Only a change of the typed prompt alone is an edit to follow, and not the values of a node that `isLoaded`. */
  setInputs(inputs, isLoaded) {
    const changed = Object.keys(inputs).filter((name) => inputs[name] !== this.inputs[name]);
    if (!changed.length && !isLoaded) return;
    const follows = changed.join() === "prompt" && !isLoaded && !inputs.promptLinked && !inputs.groupsLinked;
    if (!follows || !this.chosen) this.chosen = { was: inputs.prompt, groups: inputs.groups };
    this.inputs = inputs;
    this.refresh();
  }

  setBrush(subject, phrase = 0) {
    const { subjects } = this.chips;
    subject = Math.min(subject, subjects.length);
    this.brush = { subject, phrase: Math.min(phrase, subjects[subject] ? subjects[subject].parts.length + 1 : 0) };
    this.draw();
  }

  /** Puts a word where the brush is, or takes it out if it is there. */
  toggle(word) {
    const subject = this.chips.subjects[this.brush.subject];
    if (subject && phrasesOf(subject)[this.brush.phrase]?.includes(word)) this.takeOut(word);
    else this.put(word);
  }

  put(word) {
    this.edit((subjects) => {
      remove(subjects, word);
      const subject = (subjects[this.brush.subject] ??= { owner: [], parts: [], place: [], count: 0 });
      const phrase = this.brush.phrase ? (subject.parts[this.brush.phrase - 1] ??= []) : subject.owner;
      phrase.push(word);
      phrase.sort((a, b) => a - b);
    });
  }

  /** An emptied subject or part stays, so that the others keep their numbers. */
  takeOut(word) {
    this.edit((subjects) => remove(subjects, word));
  }

  /** Deletes a part, or for phrase 0 the whole subject. */
  delete(subject, phrase = 0) {
    this.edit((subjects) => (phrase ? subjects[subject].parts.splice(phrase - 1, 1) : subjects.splice(subject, 1)));
  }

  mark(subject, placeOrCount) {
    this.edit((subjects) => Object.assign(subjects[subject], placeOrCount));
  }

  useAutomatic() {
    this.chosen = { was: this.inputs.prompt, groups: "" };
    this.setGroups("", true);
    this.refresh();
  }

  edit(change) {
    const subjects = structuredClone(this.chips.subjects);
    change(subjects);
    if (!this.isEditable || JSON.stringify(subjects) === JSON.stringify(this.chips.subjects)) return;
    this.chosen = { was: this.prompt, subjects };
    this.show({ ...this.chips, subjects, automatic: false });
    this.refresh();
  }

  /** Waits until the groups text is what the chips show. */
  async settle() {
    if (this.chosen?.groups === "") return; // automatic groups need no answer
    await (this.failure ? this.refresh() : this.work);
    if (this.failure === NO_ANSWER && this.chosen?.subjects) throw new Error(`CONFORM Token Groups: ${this.failure}`);
  }

  refresh() {
    this.isStale = true;
    return (this.work ??= this.catchUp());
  }

  async catchUp() {
    await null; // a node that is being loaded gets its values one by one
    while (this.isStale) {
      this.isStale = false;
      const { prompt, groups, promptLinked } = this.inputs;
      const isKnown = prompt !== undefined && groups !== undefined;
      const { chips, failure } = isKnown ? await ask({ prompt, groups, literal: promptLinked, ...this.chosen }) : {};
      if (this.isStale) continue; // it answers an older question
      this.failure = failure ?? "";
      if (chips) this.accept(chips);
      else this.show(failure === NO_ANSWER ? this.chips : NO_CHIPS);
    }
    this.work = null;
  }

  accept(chips) {
    const isEdited = Boolean(this.chosen) && this.chosen.was !== this.inputs.prompt;
    if (chips.error && !isEdited) this.chosen = null; // groups that do not fit are not followed
    this.prompt = this.inputs.prompt;
    this.show(chips);
    this.setGroups(chips.groups, !isEdited);
  }

  setGroups(groups, byClick) {
    if (groups === this.inputs.groups) return;
    this.inputs = { ...this.inputs, groups };
    this.write(groups, byClick);
  }

  show(chips) {
    this.chips = chips;
    this.setBrush(this.brush.subject, this.brush.phrase);
  }
}

function remove(subjects, word) {
  for (const phrase of subjects.flatMap(phrasesOf)) {
    if (phrase.includes(word)) phrase.splice(phrase.indexOf(word), 1);
  }
}

async function ask(question) {
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await api.fetchApi("/conform/groups", { method: "POST", headers, body: JSON.stringify(question) });
    if (response.ok) return { chips: await response.json() };
    return { failure: response.status === 400 ? await response.text() : NO_ANSWER };
  } catch {
    return { failure: NO_ANSWER };
  }
}
