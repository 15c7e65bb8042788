// The text and groups that each Token Groups node last ran with, which is all the page knows of a linked input.

import { api } from "../../scripts/api.js";
import { findNode, openWorkflow, workflowOf } from "./jobs.js";

// By workflow, then by the node's id in a job. The nodes themselves are made anew at each undo and change of tab.
const lastRuns = new WeakMap();

export function lastRunOf(node) {
  return [...(lastRuns.get(openWorkflow()) ?? [])].findLast(([path]) => findNode(path) === node)?.[1] ?? {};
}

export function followLastRuns(listener) {
  const keep = (job, path, [text] = [], [groups = ""] = []) => {
    const workflow = workflowOf(job);
    if (!workflow || typeof text !== "string") return;
    lastRuns.set(workflow, (lastRuns.get(workflow) ?? new Map()).set(String(path), { text, groups }));
    listener();
  };
  api.addEventListener("executed", ({ detail: { prompt_id, node, output } }) => {
    if (output?.text_used) keep(prompt_id, node, output.text_used, output.groups);
  });
  api.addEventListener("execution_error", ({ detail: { prompt_id, node_id, node_type, current_inputs } }) => {
    if (node_type === "ConformTokenGroups") keep(prompt_id, node_id, current_inputs?.text, current_inputs?.groups);
  });
}
