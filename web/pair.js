// "Did it help?": one seed drawn plain and guided, side by side in a dialog.

import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element } from "./panel.js";

const POLL_MS = 500;

/** With `job`, it is that job's picture, so the guided one comes from ComfyUI's cache. Without, the open graph's. */
export async function showPair(node, job) {
  const line = element("p", { role: "status" }, "Drawing the same seed guided and plain…");
  const close = element("button", { className: "comfy-btn", onclick: () => dialog.close() }, "Close");
  const pictures = element("div");
  const dialog = element("dialog", { className: "conform-pair", ariaLabel: "Plain beside guided" });
  dialog.append(element("header", {}, line, close), pictures);
  dialog.onclose = () => dialog.remove();
  dialog.onkeydown = (event) => event.stopPropagation(); // or the canvas behind would take Delete and Escape
  document.body.append(dialog);
  dialog.showModal();
  try {
    const { prompt, workflow } = await source(job);
    const pair = await ask("/conform/pair", { prompt, node });
    const guided = await run(pair.guided, pair.output, workflow);
    const outcomes = guided.conform.filter((outcome) => [outcome.node, ...outcome.replaces].includes(node));
    const outcome = outcomes.find(({ status }) => status === "guided");
    if (!outcome) throw new Error(outcomes.map(({ summary }) => summary).join(" "));
    if (!dialog.open) return;
    const plain = await run(pair.plain, pair.output, workflow);
    line.textContent = `${outcome.seed === null ? "" : `Seed ${outcome.seed}. `}${outcome.summary}`;
    const [left, right] = [plain, guided].map(({ outputs }) => outputs[pair.output].images);
    pictures.append(...right.flatMap((image, at) => [figure("Plain", left[at]), figure("Guided", image)]));
  } catch (error) {
    const cause = error instanceof TypeError ? "ComfyUI did not answer. Check that it is running." : error.message;
    line.textContent = `Nothing to compare. ${cause}`;
  }
}

async function source(job) {
  const past = job && (await ask(`/history/${job}`))[job];
  if (past) return { prompt: past.prompt[2], workflow: past.prompt[3].extra_pnginfo.workflow };
  const { output, workflow } = await app.graphToPrompt();
  return { prompt: output, workflow };
}

/** Returns the job's history. It runs as another client's, so that the plain picture never lands on a node. */
async function run(prompt, output, workflow) {
  const client = `${api.clientId}-pair`;
  const job = { prompt, client_id: client, partial_execution_targets: [output] };
  const { prompt_id: id } = await ask("/prompt", { ...job, extra_data: { extra_pnginfo: { workflow } } });
  const isPending = (listed) => listed.id === id && listed.state !== "ended";
  while ((await ask(`/conform/jobs?client=${client}`)).some(isPending)) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  const past = (await ask(`/history/${id}`))[id];
  if (past?.status.completed) return past;
  throw new Error(past?.status.messages.at(-1)[1].exception_message ?? "The job was cancelled.");
}

async function ask(route, body) {
  const response = await api.fetchApi(route, body && { method: "POST", body: JSON.stringify(body) });
  if (response.ok) return response.json();
  const text = await response.text();
  throw new Error(route === "/prompt" ? "ComfyUI refused the workflow. Press Run to see why." : text);
}

function figure(label, file) {
  const image = element("img", { alt: label, src: api.apiURL(`/view?${new URLSearchParams(file)}`) });
  return element("figure", {}, element("figcaption", {}, label), image);
}
