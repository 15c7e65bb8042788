"""The last views of recent runs, for when ComfyUI takes a sampler's result from its cache and nothing runs."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from comfy_execution.graph_utils import is_link
from server import PromptServer

View = dict[str, Any]


@dataclass(frozen=True)
class Job:
    workflow: str | None  # the id of the page's graph; a job from the API has none
    nodes: dict[str, Any]

    def recipe(self, node_id: str) -> dict[str, Any]:
        """The type and inputs of a node and of all that feed it."""
        found, due = {}, [node_id]
        while due:
            if (key := due.pop()) in self.nodes and key not in found:
                node = self.nodes[key]
                found[key] = node.get("class_type"), node.get("inputs")
                due += [value[0] for value in node.get("inputs", {}).values() if is_link(value)]
        return found


_past: deque[tuple[dict[str, Any], View]] = deque(maxlen=64)


def find_job(job_id: str) -> Job:
    """A running or finished job; an empty one if ComfyUI has forgotten it."""
    queue = PromptServer.instance.prompt_queue
    with queue.mutex:
        items = [item for item in queue.currently_running.values() if item[1] == job_id]
        items += [queue.history[job_id]["prompt"]] if job_id in queue.history else []
    if not items:
        return Job(None, {})
    _, _, nodes, extras, *_ = items[0]
    match extras:
        case {"extra_pnginfo": {"workflow": {"id": str(workflow)}}}:
            return Job(workflow, nodes)
    return Job(None, nodes)


def remember(job: Job, view: View) -> None:
    if recipe := job.recipe(view["sampler"]):
        _past.append((recipe, view))


def recall(job_id: str) -> list[View]:
    """The latest view from each sampler that once ran exactly as this job has it."""
    job = find_job(job_id)
    latest = {view["sampler"]: view for recipe, view in _past.copy() if job.recipe(view["sampler"]) == recipe}
    return [view | {"job": job_id, "workflow": job.workflow} for view in latest.values()]
