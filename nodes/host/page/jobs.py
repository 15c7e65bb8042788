"""ComfyUI's waiting, running and ended jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal

from server import PromptServer

from .wiring import Wiring


@dataclass
class Job:
    item: Sequence[Any]  # as in the queue: number, id, prompt, extra data, output nodes
    state: Literal["waiting", "running", "ended"]
    entry: dict[str, Any]  # in the history; empty until the job has ended

    @property
    def id(self) -> str:
        return self.item[1]

    @property
    def key(self) -> tuple[float, str]:
        """API users may give two jobs one id."""
        return self.item[0], self.id

    @property
    def client(self) -> str | None:
        return self.item[3].get("client_id")

    @property
    def workflow(self) -> str | None:
        """The id of the page's graph; a job from the API has none."""
        match self.item[3]:
            case {"extra_pnginfo": {"workflow": {"id": str(workflow)}}}:
                return workflow
        return None

    @cached_property
    def wiring(self) -> Wiring:
        return Wiring(self.item[2], self.item[4])

    @property
    def succeeded(self) -> bool:
        return bool(self.entry and self.entry["status"]["completed"])

    @property
    def cached_nodes(self) -> list[str]:
        messages = self.entry["status"]["messages"] if self.entry else []
        return [key for kind, data in messages if kind == "execution_cached" for key in data["nodes"]]


def ended_jobs(job_id: str | None = None, most: int | None = None) -> list[Job]:
    """The latest `most`, oldest first, or the one with this id."""
    queue = PromptServer.instance.prompt_queue
    with queue.mutex:
        entries = [queue.history.get(job_id)] if job_id else list(islice(reversed(queue.history.values()), most))
    return [Job(entry["prompt"], "ended", entry) for entry in reversed(entries) if entry]


def list_jobs(job_id: str | None = None, most_ended: int | None = None) -> list[Job]:
    """In the order in which they run."""
    queue = PromptServer.instance.prompt_queue
    with queue.mutex:
        jobs = ended_jobs(job_id, most_ended) + [Job(item, "running", {}) for item in queue.currently_running.values()]
        jobs += [Job(item, "waiting", {}) for item in sorted(queue.queue, key=lambda item: item[0])]
    return [job for job in jobs if job_id in (None, job.id)]


def running_job(job_id: str) -> Job | None:
    return next((job for job in list_jobs(job_id) if job.state == "running"), None)
