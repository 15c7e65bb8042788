// Shows on a node what its guidance is doing: each group's map, the loss, and a line per sampler.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { drawLosses, drawMap } from "./charts.js";
import { addPanel, element } from "./panel.js";

const MAPS_PER_ROW = 4;

const panels = new WeakMap();
// Kept apart from the nodes, which the page makes anew at each undo and change of tab.
// By workflow and node: the views of the latest job, one per sampler.
const runs = new Map();
let currentJob;

export function addLiveView(node) {
  const panel = element("div", { className: "conform-live" });
  panel.append(element("div", { className: "conform-waiting" }, "Each group's map shows here while sampling."));
  panels.set(node, panel);
  addPanel(node, "conform_live", panel, { minHeight: 190, minWidth: 340 });
}

export function followRuns() {
  api.addEventListener("conform.view", ({ detail }) => {
    currentJob = detail.job;
    receive(detail);
  });
  api.addEventListener("execution_cached", async ({ detail: { nodes, prompt_id: job } }) => {
    currentJob = job;
    if (!nodes.length) return;
    const response = await api.fetchApi(`/conform/views/${job}`);
    for (const view of response.ok ? await response.json() : []) {
      if (job === currentJob && nodes.includes(view.sampler)) receive({ ...view, cached: true });
    }
  });
  api.addEventListener("execution_interrupted", markStopped);
  api.addEventListener("execution_error", markStopped);
}

export function redrawViews() {
  runs.forEach(draw);
}

function receive(view) {
  const key = `${view.workflow} ${view.node}`;
  if (runs.get(key)?.job !== view.job) runs.set(key, { ...view, views: new Map() });
  runs.get(key).views.set(view.sampler, view);
  draw(runs.get(key));
}

function markStopped() {
  for (const view of [...runs.values()].flatMap((run) => [...run.views.values()])) {
    if (!view.finished) receive({ ...view, finished: true, summary: "Stopped before the picture was done." });
  }
}

/** Inside a subgraph, a node's id in a job is a path such as 4:1. */
function findNode(path) {
  return path.split(":").reduce((node, id) => node?.subgraph?.getNodeById(id), { subgraph: app.rootGraph });
}

function draw(run) {
  const panel = run.workflow === app.rootGraph.id && panels.get(findNode(run.node));
  if (!panel) return;
  const views = [...run.views.values()];
  const lines = views.map((view) => {
    const sampler = views.length > 1 ? `${findNode(view.sampler)?.title ?? view.sampler}: ` : "";
    const text = `${sampler}${view.summary}${view.cached && view.prompts.length ? " From the cache." : ""}`;
    return element("div", { className: "conform-status", title: text }, text);
  });
  // A second pass that is left alone must not wipe out the first one's maps.
  const prompts = views.findLast((view) => view.prompts.length)?.prompts ?? [];
  const maps = prompts.flatMap(({ labels, maps, width }) => maps.map((map, g) => drawMap(map, width, g, labels[g])));
  const grid = element("div", { className: "conform-maps" }, ...maps);
  grid.style.gridTemplateColumns = `repeat(${Math.ceil(maps.length / Math.ceil(maps.length / MAPS_PER_ROW))}, 1fr)`;
  panel.replaceChildren(...(maps.length ? [grid] : []), ...prompts.map(drawLosses), ...lines);
}
