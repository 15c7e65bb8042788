// Shows on a node what its guidance did in one job: each subject's map, the loss, and a line per sampler.

import { app } from "../../scripts/app.js";
import { drawLosses, drawMap } from "./charts.js";
import { findNode, notePress, openJobs } from "./jobs.js";
import { showPair } from "./pair.js";
import { addPanel, element } from "./panel.js";

const MAPS_PER_ROW = 4;
const STATE_LINES = { waiting: "Queued.", lost: "Lost touch with ComfyUI before the picture was done." };
const UNUSED = "Not guided: this run did not use this node. Connect it to the sampler, and undo any bypass or mute.";

const panels = new WeakMap();
const warned = new WeakSet(); // presses of Run, each of which may queue many jobs

export function addLiveView(node) {
  panels.set(node, new LiveView(node));
}

export function redrawViews() {
  const jobs = openJobs();
  const found = panelsIn(app.rootGraph);
  const current = currentJob(jobs);
  // The copies of a subgraph share its nodes, so one panel can stand for several ids.
  for (const panel of new Set(found.map(({ panel }) => panel))) {
    panel.show(found.filter((one) => one.panel === panel).map(({ id }) => id), jobs, current);
  }
  // Without a Guidance node there is no panel to say it in.
  const detail = current?.views.find((view) => view.reason?.code === "no_guidance")?.summary;
  if (!detail || !current.press || warned.has(current.press)) return;
  warned.add(current.press);
  if (!found.length) app.extensionManager.toast.add({ severity: "warn", summary: "CONFORM", detail, life: 15000 });
}

function panelsIn(graph, prefix = "") {
  return graph.nodes.flatMap((node) => {
    if (node.subgraph) return panelsIn(node.subgraph, `${prefix}${node.id}:`);
    return panels.has(node) ? [{ id: `${prefix}${node.id}`, panel: panels.get(node) }] : [];
  });
}

function currentJob(jobs) {
  const first = (state) => jobs.find((job) => job.state === state);
  return first("running") ?? first("waiting") ?? jobs.at(-1);
}

class LiveView {
  choices = []; // { job, views, view, picture, label }, one for each picture that can be looked at

  constructor(node) {
    this.picker = element("select", { ariaLabel: "Picture to show", hidden: true, onchange: () => this.draw() });
    const title = "Draws this run's seed with and without guidance, side by side. Nothing is saved.";
    const compare = element("button", { title, onclick: () => this.compare() }, "Compare with plain");
    const bar = element("div", { className: "conform-live-bar" }, this.picker, compare);
    // The canvas would take Space for panning, and the arrows for moving the node.
    bar.onkeydown = (event) => /^( |Arrow.*)$/.test(event.key) && event.stopPropagation();
    this.body = element("div", { className: "conform-view", tabIndex: -1 });
    this.body.dataset.captureWheel = true;
    const content = element("div", { className: "conform-live" }, this.body, bar);
    addPanel(node, "conform_live", content, { minHeight: 200, minWidth: 340 }).beforeQueued = notePress;
    this.draw();
  }

  get choice() {
    return this.choices[this.picker.selectedIndex];
  }

  show(ids, jobs, current) {
    const before = this.choice;
    const started = jobs.filter((job) => job.state !== "waiting" || job === current);
    this.ids = ids;
    this.choices = started.flatMap((job, run) => choicesOf(job, ids, started.length > 1 && `Run ${run + 1}`));
    const labels = this.choices.map((choice) => choice.label);
    if (JSON.stringify(labels) !== JSON.stringify([...this.picker.options].map((option) => option.label))) {
      this.picker.replaceChildren(...labels.map((label) => new Option(label)));
    }
    // What the user chose stays until another job comes up.
    const same = (choice) => choice.job === before?.job && choice.at === before.at;
    const kept = current === this.current ? this.choices.findIndex(same) : -1;
    this.picker.selectedIndex = kept >= 0 ? kept : this.choices.findIndex((choice) => choice.job === current);
    this.picker.hidden = !labels.some(Boolean);
    this.current = current;
    this.draw();
  }

  draw() {
    if (!this.choice) {
      const hint = element("div", { className: "conform-waiting" }, "Each subject's map shows here while sampling.");
      this.drawn = null;
      return this.body.replaceChildren(hint);
    }
    const { view, picture } = this.choice;
    const lines = linesOf(this.choice);
    // Most news is of other jobs and nodes, and drawing takes the processor from the sampler.
    const drawn = JSON.stringify([lines, picture, view]);
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    const pictures = (view?.prompts ?? []).map((prompt) => ({ ...prompt, ...prompt.pictures[picture] }));
    const maps = pictures.flatMap(({ maps, width, legend }) => maps.map((map, at) => drawMap(map, width, legend[at])));
    const grid = element("div", { className: "conform-maps" }, ...maps);
    const columns = Math.min(MAPS_PER_ROW, Math.ceil(Math.sqrt(maps.length)));
    grid.style.cssText = `--columns: ${columns}; --rows: ${Math.ceil(maps.length / columns)}`;
    if (view?.status === "guided" && pictures.length && !pictures.some(({ changed }) => changed)) {
      lines.push("This picture of the batch was not changed.");
    }
    const said = lines.map((line) => element("div", { className: "conform-status" }, line));
    this.body.replaceChildren(...said, ...(maps.length ? [grid] : []), ...pictures.map(drawLosses));
  }

  compare() {
    const { job, view } = this.choice ?? {};
    if (job?.state === "ended" && view?.status === "guided") return showPair(view.node, job.id);
    return showPair(panelsIn(app.rootGraph).find(({ panel }) => panel === this).id);
  }
}

function choicesOf(job, ids, run) {
  const views = job.views.filter((view) => [view.node, ...view.replaces].some((id) => ids.includes(id)));
  const drawn = views.filter((view) => view.prompts.length);
  const choices = drawn.flatMap((view) => {
    const { pictures } = view.prompts[0];
    return pictures.map((_, picture) => {
      const which = pictures.length > 1 && `picture ${picture + 1} of ${pictures.length}`;
      return { view, picture, facts: [drawn.length > 1 && titleOf(view), which, seedOf(view)] };
    });
  });
  if (!choices.length) choices.push({ view: views[0], facts: [seedOf(views[0])] });
  return choices.map(({ facts, ...choice }, at) => {
    const label = [run, ...facts].filter(Boolean).join(", ");
    return { ...choice, job, views, at, label: label.replace(/^./, (letter) => letter.toUpperCase()) };
  });
}

const titleOf = ({ sampler }) => (sampler && findNode(sampler)?.title) ?? "Sampler";
const seedOf = (view) => view?.seed != null && `seed ${view.seed}`;

/** A sampler that ran several times speaks for the chosen picture only. */
function linesOf({ job, views, view: chosen }) {
  if (STATE_LINES[job.state] || !views.length) return [STATE_LINES[job.state] ?? UNUSED];
  const shown = views.filter((view) => view === chosen || view.sampler !== chosen.sampler || !view.prompts.length);
  return shown.map((view) => {
    const cached = view.cached && view.status === "guided" ? " From the cache." : "";
    return `${shown.length > 1 ? `${titleOf(view)}: ` : ""}${view.summary}${cached}`;
  });
}
