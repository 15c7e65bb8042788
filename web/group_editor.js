// Puts the group editor on each Token Groups node. The editor only ever writes the node's groups text.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { followLastRuns, lastRunOf } from "./editor_last_run.js";
import { EditorState } from "./editor_state.js";
import { EditorView, shareWheel } from "./editor_view.js";
import { onChange, openWorkflow } from "./jobs.js";
import { addPanel, after, element } from "./panel.js";

const LEAST_HEIGHT = 170;
const MOST_HEIGHT = 330;
const CHARACTERS_PER_PIXEL = 4;

const editors = new Set(); // those whose node is in a graph
let beforeLoading;

const readNodes = () => editors.forEach((editor) => editor.readNode());
const placeOf = (node) => `${node.graph.id} ${node.id}`;

app.registerExtension({
  name: "conform.editor",
  init() {
    document.head.append(element("link", { rel: "stylesheet", href: new URL("group_editor.css", import.meta.url) }));
    followLastRuns(readNodes);
    onChange(readNodes);
    api.addEventListener("reconnected", () => editors.forEach(({ state }) => state.failure && state.refresh()));
    shareWheel();
  },
  nodeCreated(node) {
    if (node.comfyClass === "ConformTokenGroups") new GroupEditor(node);
  },
  // Undo makes every node anew, so the keyboard and the brush are handed on.
  beforeConfigureGraph() {
    const { node, state, view } = [...editors].find((editor) => editor.view.focused) ?? {};
    const workflow = openWorkflow();
    beforeLoading = node && { workflow, place: placeOf(node), brush: state.brush, control: view.focused };
  },
  afterConfigureGraph() {
    readNodes();
    [...editors].find((editor) => placeOf(editor.node) === beforeLoading?.place)?.resume(beforeLoading);
  },
});

class GroupEditor {
  constructor(node) {
    this.node = node;
    this.groups = this.widget("groups");
    this.state = new EditorState({ draw: () => this.view.draw(), write: (...change) => this.write(...change) });
    this.view = new EditorView(this.state);
    this.panel = addPanel(node, "conform_editor", this.view.element, { minHeight: LEAST_HEIGHT, minWidth: 400 });
    this.groups.options.getMaxHeight = () => 76;
    // As in the classic canvas, so that ComfyUI's shortcuts act on this node.
    this.view.element.addEventListener("click", () => node.selected || app.canvas.selectNode(node));

    const readNode = () => this.readNode();
    for (const name of ["text", "groups"]) after(this.widget(name), "callback", readNode);
    after(node, "onConnectionsChange", readNode);
    after(node, "onAdded", () => editors.add(this) && readNode());
    after(node, "onRemoved", () => editors.delete(this));
    after(node, "onConfigure", () => this.readNode(true));

    // A run waits for the groups that the chips show, and so does the workflow that goes into its pictures.
    this.groups.serializeValue = () => this.state.settle().then(() => this.groups.value);
    after(node, "onSerialize", (saved) => this.state.work?.then(() => this.correct(saved)));
  }

  widget(name) {
    return this.node.widgets.find((widget) => widget.name === name);
  }

  readNode(isLoaded = false) {
    if (!editors.has(this)) return;
    const isLinked = (name) => this.node.inputs.some((input) => input.name === name && input.link != null);
    const value = (name) => (isLinked(name) ? lastRunOf(this.node)[name] : String(this.widget(name).value ?? ""));
    const users = this.node.getOutputNodes(0);
    const inputs = {
      prompt: value("text"),
      groups: value("groups"),
      promptLinked: isLinked("text"),
      groupsLinked: isLinked("groups"),
      onlyForMasks: Boolean(users?.length) && users.every((user) => user.type === "AttentionCapture"),
    };
    this.state.setInputs(inputs, isLoaded);
    this.makeRoom(inputs.prompt ?? "");
  }

  /** Goes by the prompt's length and not by what is drawn, so that the new size joins the edit in the undo history. */
  makeRoom(prompt) {
    const { node, panel } = this;
    const height = Math.min(MOST_HEIGHT, LEAST_HEIGHT + 20 * Math.floor(prompt.length / CHARACTERS_PER_PIXEL / 20));
    panel.element.style.setProperty("--least-height", `${height}px`);
    panel.options.getMinHeight = () => height + 2 * panel.margin;
    this.widget("text").options.getMinHeight = () => 50 + (height - LEAST_HEIGHT) / 3;
    const [, least] = node.computeSize();
    if (least > node.size[1]) node.setSize([node.size[0], least]);
  }

  /** A click is a step in the undo history. Following the prompt is part of the edit that caused it. */
  write(groups, byClick) {
    if (!editors.has(this)) return;
    if (byClick) app.canvas.emitBeforeChange();
    this.groups.value = groups;
    if (byClick) app.canvas.emitAfterChange();
  }

  correct({ widgets_values: byPosition, widgets_values_named: byName }) {
    if (byPosition) byPosition[this.node.widgets.indexOf(this.groups)] = this.groups.value;
    if (byName) byName.groups = this.groups.value;
  }

  async resume({ workflow, brush, control }) {
    await this.state.work;
    if (workflow !== openWorkflow()) return;
    this.state.setBrush(brush.subject, brush.phrase);
    // ComfyUI shows the panel some frames after it makes the node, and does not say when.
    for (let frame = 0; frame < 60 && document.activeElement === document.body; frame++) {
      this.view.focus(control);
      await new Promise(requestAnimationFrame);
    }
  }
}
