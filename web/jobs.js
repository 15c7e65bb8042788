// This page's jobs, as the server has them, and the open workflow (the tab) that queued each.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const STORAGE_KEY = "conform.jobs";
const ENDED_JOBS_PER_WORKFLOW = 16;

// By id, in the order in which they run: { id, state, owner, views }. A state is waiting, running, ended or lost.
// Two tabs from one file share their graph's id, so the owner is the tab's own object.
const jobs = new Map();
const pathsBeforeReload = JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? {};
const listeners = [];
let lastPress; // the workflow, and its graph's id, when Run was last pressed
let refreshing = Promise.resolve();
let refreshIsDue = false;

export const openWorkflow = () => app.extensionManager.workflow.activeWorkflow;

/** A quick job's first events can come before the server has listed it. */
export const workflowOf = (id) => (jobs.get(id) ?? lastPress)?.owner;

export const openJobs = () => [...jobs.values()].filter((job) => job.owner && job.owner === openWorkflow());

/** `listener` hears of each change to a job, and of each change of tab. */
export const onChange = (listener) => listeners.push(listener);

/** Inside a subgraph, a node's id in a job is a path such as 4:1. */
export function findNode(path) {
  return path.split(":").reduce((node, id) => node?.subgraph?.getNodeById(id), { subgraph: app.rootGraph });
}

export function notePress() {
  lastPress = { owner: openWorkflow(), workflow: app.rootGraph.id };
}

export function followJobs() {
  api.addEventListener("promptQueueing", notePress);
  api.addEventListener("status", ({ detail }) => (detail ? refresh() : (lose(), tell())));
  api.addEventListener("conform.view", ({ detail: view }) => {
    const job = jobs.get(view.job);
    const at = job?.views.findIndex((old) => !old.finished && old.node === view.node && old.sampler === view.sampler);
    if (view.finished || !(at >= 0)) return refresh();
    job.views[at] = { ...job.views[at], ...view };
    tell();
  });
  app.extensionManager.workflow.$onAction(({ name, after }) => name === "openWorkflow" && after(tell));
  addEventListener("pagehide", () => {
    const paths = [...jobs.values()].filter((job) => job.owner).map((job) => [job.id, job.owner.path]);
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(Object.fromEntries(paths)));
  });
  refresh();
}

function tell() {
  const open = openWorkflow();
  for (const job of jobs.values()) {
    if (open && job.path === open.path && job.workflow === app.rootGraph.id) job.owner ??= open;
  }
  listeners.forEach((listener) => listener());
}

/** Gives up on the jobs that had not ended, but for those that the server still lists. */
function lose(listed = new Set()) {
  for (const job of jobs.values()) {
    if (job.state !== "ended" && !listed.has(job.id)) Object.assign(job, { state: "lost", views: [] });
  }
}

/** One request at a time, so that an old answer never lands on a newer one. */
function refresh() {
  if (refreshIsDue || !api.clientId) return;
  refreshIsDue = true;
  refreshing = refreshing.then(() => ((refreshIsDue = false), mirror())).catch(() => lose());
  refreshing.then(tell);
}

async function mirror() {
  const get = async (route) => (await api.fetchApi(`/conform/${route}`)).json();
  const listed = await get(`jobs?client=${api.clientId}`);
  const ids = new Set(listed.map((job) => job.id));
  for (const { id, state } of jobs.values()) if (state === "waiting" && !ids.has(id)) jobs.delete(id);
  lose(ids);
  for (const { id, state, workflow } of listed) {
    const path = pathsBeforeReload[id];
    const press = !path && workflow === lastPress?.workflow ? lastPress : undefined;
    const job = jobs.get(id) ?? { id, workflow, path, owner: press?.owner, press, views: [] };
    if (job.state === "ended") continue;
    if (state !== "waiting" && (job.owner || job.path)) job.views = await get(`views/${id}`);
    jobs.delete(id);
    jobs.set(id, Object.assign(job, { state }));
  }
  forgetOldJobs();
}

/** Their ids stay, or the next listing would pass them off as new. */
function forgetOldJobs() {
  const counts = new Map();
  for (const job of [...jobs.values()].filter((job) => job.owner && job.state === "ended").reverse()) {
    counts.set(job.owner, (counts.get(job.owner) ?? 0) + 1);
    if (counts.get(job.owner) > ENDED_JOBS_PER_WORKFLOW) jobs.set(job.id, { id: job.id, state: "ended", views: [] });
  }
}
