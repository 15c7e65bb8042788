"""One ComfyUI server as the comparison uses it: over HTTP, with jobs that outlive the client."""

import os
import random
import re
import shutil
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.server import Client, checkpoint_flags, refusal, running_server

from .jobs import Job
from .models import Sampling
from .records import ComparisonError
from .store import Receipt

STRUCTURE_FILE = Path(__file__).with_name("structure_node.py")
LIFELINE_FILE = Path(__file__).with_name("lifeline.py")
POLL_SECONDS = 0.1


class JobLost(Exception):
    """The server has no such job: it was restarted, or its queue was cleared."""


class Stopped(Exception):
    """The comparison is ending, and leaves the job to the server."""


class Worker:
    def __init__(self, url: str, sampling: Sampling, name: str = "") -> None:
        self.client, self.name = Client(url), name or url
        stats = self.client.get("system_stats").json()
        self.device = f"{stats['devices'][0]['name']}, ComfyUI {stats['system']['comfyui_version']}"
        schemas = self.client.get("object_info").json()
        self.node_types = set(schemas)
        # A server ignores inputs that it does not know, and would draw every rival as CONFORM.
        if "objective" not in schemas.get("ConformGuidance", {}).get("input", {}).get("optional", {}):
            raise ComparisonError(f"{url} lacks this version of ComfyUI-CONFORM. Install or update it, and restart.")
        self.loader: dict[str, str] = {}
        if sampling.checkpoint:
            wanted = sampling.checkpoint.path.name
            names = self.client.get("models/checkpoints").json()
            found = [wanted] if wanted in names else [name for name in names if re.split(r"[\\/]", name)[-1] == wanted]
            if len(found) != 1:
                raise ComparisonError(f"{url} has {len(found)} checkpoints named {wanted}. Give it exactly one.")
            self.loader = {"ckpt_name": found[0]}

    def queue(self, job: Job, ticket: str) -> None:
        graph = job.graph()
        graph["loader"]["inputs"] |= self.loader
        # With no client id, the server would send this job's progress to every open page.
        response = self.client.post("prompt", {"prompt": graph, "prompt_id": ticket, "client_id": ticket})
        if response.status_code == 400:
            raise ComparisonError(f"{self.name} refused the {job.arm} arm. {refusal(response)}")
        response.raise_for_status()

    def wait(self, ticket: str, stop: threading.Event) -> dict[str, Any]:
        """The job's entry in the server's history."""
        while True:
            queue = self.client.get("queue").json()
            if all(item[1] != ticket for item in queue["queue_running"] + queue["queue_pending"]):
                if entry := self.client.get(f"history/{ticket}").json().get(ticket):
                    return entry
                raise JobLost
            if stop.wait(POLL_SECONDS):
                raise Stopped

    def collect(self, job: Job, ticket: str, stop: threading.Event) -> tuple[list[bytes], Receipt]:
        entry = self.wait(ticket, stop)
        events = dict(entry["status"]["messages"])
        place = f'The {job.arm} arm on "{job.case.text}"'
        if "execution_success" not in events:
            cause = events.get("execution_error", {}).get("exception_message", "The job was cancelled.").strip()
            raise ComparisonError(f"{place} failed on {self.name}. {cause}")
        summary = " ".join(view["summary"] for view in self.client.get(f"conform/views/{ticket}").json())
        if summary.startswith("Not guided"):
            raise ComparisonError(f"{place} would pass for guided, and was not. {summary}")
        seconds = (events["execution_success"]["timestamp"] - events["execution_start"]["timestamp"]) / 1000
        was_cached = "sampler" in events["execution_cached"]["nodes"]
        files = [self.client.get("view", **file).content for file in entry["outputs"]["pictures"]["images"]]
        return files, Receipt(self.name, self.device, None if was_cached else seconds, summary)

    def warm_up(self, job: Job, stop: threading.Event) -> None:
        """Loads the model and its kernels, which no arm's time should include. A new seed gets past the cache."""
        start, ticket = random.randrange(10**6, 10**7), str(uuid.uuid4())
        job = replace(job, seeds=range(start, start + len(job.seeds)), sampling=replace(job.sampling, steps=1))
        self.queue(job, ticket)
        self.collect(job, ticket, stop)


@contextmanager
def own_server(sampling: Sampling) -> Iterator[Worker]:
    with tempfile.TemporaryDirectory() as scratch:
        base, flags = Path(scratch), []
        (base / "custom_nodes").mkdir()
        for file in (STRUCTURE_FILE, LIFELINE_FILE):
            shutil.copy(file, base / "custom_nodes")
        os.environ["CONFORM_COMMAND_PID"] = str(os.getpid())
        if sampling.checkpoint:
            flags = checkpoint_flags(base, sampling.checkpoint.path)
        with running_server(base, *flags) as server:
            yield Worker(server.url, sampling, "the comparison's own server")
