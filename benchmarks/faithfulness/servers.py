"""One ComfyUI server as the benchmark uses it."""

import difflib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

from harness.server import Client, JobFailed, JobLost, JobRefused, Listener, Prompt, folder_flags, running_server

from .jobs import Job
from .models import Model
from .records import BenchmarkError
from .workflow import OUTPUT

CUSTOM_NODES = Path(__file__).with_name("custom_nodes")


class Worker:
    def __init__(self, url: str, name: str = "") -> None:
        self.client, self.name = Client(url), name or url
        stats = self.client.get("system_stats").json()
        self.device = f"{stats['devices'][0]['name']}, ComfyUI {stats['system']['comfyui_version']}"
        self.inputs = {
            kind: schema["input"].get("required", {}) | schema["input"].get("optional", {})
            for kind, schema in self.client.get("object_info").json().items()
        }
        self.is_warm = False

    def fit(self, graph: Prompt) -> str:
        """Gives files the names that they have on this server. Returns a hint on any choice that it does not offer."""
        hint = ""
        for kind, inputs in ((node["class_type"], node["inputs"]) for node in graph.values()):
            if kind not in self.inputs:
                remedy = f"Copy the files of {CUSTOM_NODES} into its custom_nodes, or leave out --server."
                if not kind.startswith("Benchmark"):
                    remedy = "Give --server the address of a ComfyUI that has it."
                raise BenchmarkError(f"{self.name} has no {kind} node. {remedy}")
            # A server ignores inputs that it does not know, and would draw every rival as CONFORM.
            if kind == "ConformGuidance" and (unknown := inputs.keys() - self.inputs[kind].keys()):
                known = ", ".join(self.inputs[kind])
                raise BenchmarkError(f"CONFORM Guidance on {self.name} has no {min(unknown)}. Its inputs are {known}.")
            for name, value in inputs.items():
                schema = self.inputs[kind].get(name, [""])
                choices = schema[1].get("options") if schema[0] == "COMBO" else schema[0]
                if isinstance(value, str) and isinstance(choices, list) and value not in choices:
                    choices = list(map(str, choices))
                    same = [each for each in choices if PureWindowsPath(each).name == PureWindowsPath(value).name]
                    if len(same) == 1:
                        inputs[name] = same[0]
                    else:
                        nearest = ", ".join(difflib.get_close_matches(value, choices, 8, 0))
                        hint += f" For {name}, it offers: {nearest or 'no files (see --models)'}."
        return hint

    def draw(self, job: Job, listen: Listener) -> dict[str, Any]:
        """Draws and stores the job's missing pictures, and returns what is known of them."""
        seeds = job.missing()
        hint = self.fit(graph := job.graph(seeds))
        try:
            entry = self.client.history_of(graph, listen)
        except JobLost:
            raise
        except JobFailed as error:
            advice = hint * isinstance(error, JobRefused)
            raise BenchmarkError(
                f'{job.arm.name} on "{job.case.text}" failed on {self.name}. {error}.{advice}'
            ) from None
        files = [self.client.get("view", **file).content for file in entry["outputs"][OUTPUT]["images"]]
        if len(files) != len(seeds):
            raise BenchmarkError(f"The workflow drew {len(files)} pictures for {len(seeds)}. Make it draw one a seed.")
        events = dict(entry["status"]["messages"])
        seconds = (events["execution_success"]["timestamp"] - events["execution_start"]["timestamp"]) / 1000
        # A server's first job also loads the model.
        is_timed = self.is_warm and OUTPUT not in events["execution_cached"]["nodes"]
        self.is_warm = True
        facts = {"server": self.name, "device": self.device, "seconds": seconds / len(seeds) if is_timed else None}
        if job.arm.is_guided:
            facts |= guidance_facts(entry.get("conform"), self.name)
        elif job.arm.guidance and guidance_facts(entry.get("conform"), self.name)["guided"]:
            raise BenchmarkError(f"The control was guided: {self.name} has another version of the pack. Update it.")
        job.keep(seeds, files, facts)
        return facts


def guidance_facts(outcomes: list[dict[str, Any]] | None, server: str) -> dict[str, Any]:
    """Of a workflow's samplers, one that was guided is enough: a refining pass is left alone."""
    if not outcomes:
        raise BenchmarkError(f"{server} does not say what it guided. Update ComfyUI-CONFORM there, and restart.")
    guided = any(outcome["status"] == "guided" for outcome in outcomes)
    remark = "" if guided else outcomes[0]["summary"]
    if any(outcome["skipped"] for outcome in outcomes):
        remark = "Updates whose gradient was not finite were skipped. Try the model in bf16 or fp32."
    return {"guided": guided, "remark": remark}


@contextmanager
def own_server(model: Model) -> Iterator[Worker]:
    with tempfile.TemporaryDirectory() as scratch:
        base = Path(scratch)
        shutil.copytree(CUSTOM_NODES, base / "custom_nodes", ignore=shutil.ignore_patterns("__pycache__"))
        os.environ["CONFORM_COMMAND_PID"] = str(os.getpid())
        if model.is_toy:
            os.environ.setdefault("OMP_NUM_THREADS", "1")  # a toy is too small to fill more
        with running_server(base, *folder_flags(base, model.folders)) as server:
            yield Worker(server.url, "the benchmark's own server")
