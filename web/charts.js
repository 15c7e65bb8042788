// Draws a group's map and the loss curve.

import { element, groupColour, inGroup } from "./panel.js";

/** `encoded` is base64, with a byte per cell, row by row. */
export function drawMap(encoded, width, group, label) {
  const cells = atob(encoded);
  const colour = groupColour(group).match(/\w\w/g).map((pair) => parseInt(pair, 16));
  const pixels = new ImageData(width, cells.length / width);
  for (let cell = 0; cell < cells.length; cell++) {
    const heat = cells.charCodeAt(cell) / 255;
    pixels.data.set([...colour.map((channel) => channel * heat), 255], 4 * cell);
  }
  const canvas = element("canvas", { width, height: pixels.height, role: "img", ariaLabel: `Map of ${label}` });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return element("figure", { title: label }, canvas, inGroup(element("figcaption", {}, label), group));
}

export function drawLosses({ curves }) {
  const title = "The loss, update by update. Lower is nearer to the objective.";
  const drawn = Object.entries(curves).map(([name, losses]) => drawCurve(name, losses));
  return element("div", { className: "conform-losses", title }, ...drawn.filter(Boolean));
}

/** A loss that was not a number is null. */
function drawCurve(name, values) {
  const losses = values.filter((loss) => loss !== null);
  if (!losses.length) return null;
  const [low, high] = [Math.min(...losses), Math.max(...losses)];
  const points = losses.map((loss, update) => [update, high > low ? (high - loss) / (high - low) : 0.5]);
  const viewBox = `0 0 ${Math.max(1, losses.length - 1)} 1`;
  const chart = svg("svg", { viewBox, preserveAspectRatio: "none", "aria-hidden": true });
  chart.append(svg("polyline", { points: [points[0], ...points].join(" ") }));
  const ends = (losses.length > 1 ? [losses[0], losses.at(-1)] : losses).map((loss) => loss.toFixed(2));
  const curve = element("div", {}, `${name} ${ends.join(" → ")}`, chart);
  curve.style.flexGrow = losses.length;
  return curve;
}

function svg(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
