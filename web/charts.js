// Draws a subject's or part's map and the loss curve.

import { element, groupColour, inGroup } from "./panel.js";

const MAP_PIXELS = 128;

/** `encoded` is base64, with a byte per cell, row by row. `box` is where the subject was asked to be. */
export function drawMap(encoded, width, { subject, label, is_part, box }) {
  const cells = atob(encoded);
  const height = cells.length / width;
  const colour = groupColour(subject).match(/\w\w/g).map((pair) => parseInt(pair, 16));
  const pixels = new ImageData(width, height);
  for (let cell = 0; cell < cells.length; cell++) {
    const heat = cells.charCodeAt(cell) / 255;
    pixels.data.set([...colour.map((channel) => channel * heat), 255], 4 * cell);
  }
  const zoom = Math.ceil(MAP_PIXELS / Math.max(width, height));
  const title = box ? `${label}. The dashes mark where it was asked to be.` : label;
  const canvas = element("canvas", { width: width * zoom, height: height * zoom });
  const pen = canvas.getContext("2d", { willReadFrequently: true }); // keeps it off the GPU, which is sampling
  pen.putImageData(pixels, 0, 0);
  pen.drawImage(canvas, 0, 0, width, height, 0, 0, canvas.width, canvas.height);
  if (box) {
    const [left, top, right, bottom] = box.map((share, side) => share * (side % 2 ? canvas.height : canvas.width));
    Object.assign(pen, { strokeStyle: "white", lineWidth: 3 }).setLineDash([8, 6]);
    pen.strokeRect(left + 2, top + 2, right - left - 4, bottom - top - 4);
  }
  // A canvas on the page is a layer of its own, which makes every frame of the sampler's progress dearer.
  const map = element("img", { src: canvas.toDataURL(), alt: `Map of ${title}`, decoding: "sync", draggable: false });
  const caption = inGroup(element("figcaption", {}, label), subject);
  return element("figure", { title, className: is_part ? "conform-part" : "" }, map, caption);
}

export function drawLosses({ curves }) {
  const title = "The loss, update by update. Lower is nearer to the objective.";
  const drawn = Object.entries(curves).map(([name, losses]) => drawCurve(name, losses));
  return element("div", { className: "conform-losses", title }, ...drawn.filter(Boolean));
}

/** A loss that was not a number is null. */
function drawCurve(name, values) {
  const losses = values.filter((loss) => loss !== null);
  if (losses.length < 2) return null;
  const [low, high] = [Math.min(...losses), Math.max(...losses)];
  const points = losses.map((loss, update) => [update, high > low ? (high - loss) / (high - low) : 0.5]);
  const viewBox = `0 0 ${losses.length - 1} 1`;
  const chart = svg("svg", { viewBox, preserveAspectRatio: "none", "aria-hidden": true });
  chart.append(svg("polyline", { points: points.join(" ") }));
  const ends = [losses[0], losses.at(-1)].map((loss) => loss.toFixed(2));
  const curve = element("div", {}, `${name} ${ends.join(" → ")}`, chart);
  curve.style.flexGrow = losses.length;
  return curve;
}

function svg(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
