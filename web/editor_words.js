// The editor's copy of the prompt, in which each word can be clicked.

import { phrasesOf } from "./editor_state.js";
import { partLetter, slotName } from "./editor_subjects.js";
import { element, inGroup } from "./panel.js";

const KEYS_HELP = "Arrows choose a word. Enter adds it, 1 to 9 put it in that subject, and Delete takes it out.";

export class WordList {
  element = element("div", { className: "conform-words", role: "toolbar", ariaLabel: "Words", title: KEYS_HELP });
  chips = [];
  cursor = 0; // the word that Tab reaches

  constructor(state) {
    this.state = state;
    const onWord = (handle) => (event) => {
      if (this.chips.includes(event.target)) handle(this.chips.indexOf(event.target), event);
    };
    this.element.tabIndex = -1; // a box that scrolls is otherwise a stop for Tab
    this.element.addEventListener("click", onWord((index) => state.toggle(index)));
    this.element.addEventListener("focusin", onWord((index) => this.setCursor(index)));
    this.element.addEventListener("keydown", onWord((index, event) => this.onKey(index, event)));
  }

  draw() {
    const { words, tail, subjects } = this.state.chips;
    const text = [...words.flatMap((word) => [word.before, word.text]), tail];
    if (JSON.stringify(text) !== this.drawn) {
      this.drawn = JSON.stringify(text);
      this.chips = words.map((word, index) => {
        const chip = element("span", { className: "conform-word", role: "button", tabIndex: -1 }, word.text);
        chip.dataset.control = `word ${index}`;
        return chip;
      });
      this.element.replaceChildren(...words.flatMap((word, index) => [word.before, this.chips[index]]), tail);
      this.setCursor(Math.max(0, Math.min(this.cursor, words.length - 1)));
    }
    const slots = new Map();
    subjects.map(phrasesOf).forEach((phrases, subject) =>
      phrases.forEach((indices, phrase) => {
        for (const index of indices) slots.set(index, { subject, phrase, endsRun: !indices.includes(index + 1) });
      }),
    );
    this.chips.forEach((chip, index) => drawChip(chip, slots.get(index)));
    this.element.ariaDisabled = !this.state.isEditable;
  }

  setCursor(index) {
    this.chips[this.cursor]?.setAttribute("tabindex", -1);
    this.chips[(this.cursor = index)]?.setAttribute("tabindex", 0);
  }

  onKey(index, event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { chips, state } = this;
    const moves = {
      ArrowLeft: () => chips[index - 1],
      ArrowRight: () => chips[index + 1],
      ArrowUp: () => inNextLine(chips[index], chips.slice(0, index).reverse()),
      ArrowDown: () => inNextLine(chips[index], chips.slice(index + 1)),
      Home: () => chips[0],
      End: () => chips.at(-1),
    };
    if (moves[event.key]) moves[event.key]()?.focus();
    else if (["Enter", " "].includes(event.key)) state.toggle(index);
    else if (["0", "Delete", "Backspace"].includes(event.key)) state.takeOut(index);
    else if (/^[1-9]$/.test(event.key)) {
      state.setBrush(event.key - 1);
      state.put(index);
    } else return;
    event.preventDefault();
  }
}

function drawChip(chip, slot) {
  const label = `${chip.textContent}, ${slot ? slotName(slot) : "no subject"}`;
  const tag = slot?.endsRun ? `${slot.subject + 1}${partLetter(slot.phrase)}` : "";
  if (chip.ariaLabel === label && chip.dataset.tag === tag) return;
  chip.ariaLabel = label;
  chip.dataset.tag = tag;
  chip.classList.toggle("conform-part", Boolean(slot?.phrase));
  if (slot) inGroup(chip, slot.subject);
  else delete chip.dataset.group;
}

/** The word most nearly above or below `chip`, among `others`, which lead away from it. */
function inNextLine(chip, others) {
  const top = others.find((other) => other.offsetTop !== chip.offsetTop)?.offsetTop;
  const distance = (other) => Math.abs(other.offsetLeft - chip.offsetLeft);
  return others.filter((other) => other.offsetTop === top).sort((a, b) => distance(a) - distance(b))[0];
}
