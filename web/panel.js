// What the editor and the live view share.

import { app } from "../../scripts/app.js";

// Okabe and Ito's colours, which stay apart under colour blindness. A number always goes with them.
const COLOURS = ["#e69f00", "#56b4e9", "#1fbf92", "#f0e442", "#e08fbd", "#f07a3c", "#8f9dff", "#b5a06a"];

export const groupColour = (group) => COLOURS[group % COLOURS.length];

/** String children become text nodes, so a prompt can never be read as HTML. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function inGroup(target, group) {
  target.dataset.group = group + 1;
  target.style.setProperty("--group", groupColour(group));
  return target;
}

/** Adds a widget that is neither saved nor sent. It must stay last, or saved values would shift. */
export function addPanel(node, name, content, { minHeight, minWidth }) {
  const panel = element("div", { className: "conform-panel" }, content);
  panel.style.setProperty("--least-height", `${minHeight}px`);
  const margin = 10;
  const options = { serialize: false, hideInPanel: true, margin, getMinHeight: () => minHeight + 2 * margin };
  const widget = node.addDOMWidget(name, name, panel, options);
  widget.serialize = false;
  node.setSize([Math.max(node.size[0], minWidth), Math.max(node.size[1], node.computeSize()[1])]);
  return widget;
}

/** After an undo, Nodes 2.0 goes on showing the panels of the nodes that it has thrown away. */
export function replaceStalePanels() {
  for (const shown of document.querySelectorAll(".lg-node .conform-panel")) {
    const node = app.canvas.graph.getNodeById(shown.closest(".lg-node").dataset.nodeId);
    const panel = node?.widgets?.find((widget) => widget.element?.matches(".conform-panel"))?.element;
    if (panel && panel !== shown) shown.replaceWith(panel);
  }
}

/** Calls `listener` after one node's or widget's own handler. */
export function after(target, name, listener) {
  const handler = target[name];
  target[name] = function (...values) {
    const result = handler?.apply(this, values);
    listener(...values);
    return result;
  };
}
