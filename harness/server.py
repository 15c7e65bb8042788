"""A real ComfyUI server on loopback with the pack installed, and a client for its HTTP API."""

import asyncio
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import aiohttp
import requests
from PIL import Image

from .host import ROOT, has_accelerator

Prompt = dict[str, dict[str, Any]]
Listener = Callable[[str, Any], None]
NOT_INSTALLED = shutil.ignore_patterns(".*", "__pycache__", "tests", "out")


class JobFailed(RuntimeError):
    pass


class JobRefused(JobFailed):
    """The server would not queue the prompt."""


class JobLost(JobFailed):
    """The server has no such job: it was restarted, or its queue was cleared."""


def refusal(response: requests.Response) -> str:
    errors = [error for node in response.json()["node_errors"].values() for error in node["errors"]]
    return "; ".join(f"{error['message']}: {error['details']}" for error in errors) or response.text


class Client:
    def __init__(self, url: str) -> None:
        self.url, self.session = url, requests.Session()

    def get(self, path: str, **query: str) -> requests.Response:
        response = self.session.get(f"{self.url}/{path}", params=query, timeout=60)
        response.raise_for_status()
        return response

    def post(self, path: str, body: Any) -> requests.Response:
        return self.session.post(f"{self.url}/{path}", json=body, timeout=60)

    def is_queued(self, job: str) -> bool:
        return any(item[1] == job for items in self.get("queue").json().values() for item in items)

    def wait(self, job: str, pause: Callable[[], None] = lambda: time.sleep(0.1)) -> dict[str, Any]:
        """The job's entry in the server's history, once it has succeeded."""
        while self.is_queued(job):
            pause()
        if not (entry := self.get(f"history/{job}").json().get(job)):
            raise JobLost(f"{self.url} dropped the job.")
        if not entry["status"]["completed"]:
            error = dict(entry["status"]["messages"]).get("execution_error", {})
            raise JobFailed(error.get("exception_message", "The job was cancelled.").strip())
        return entry

    def run(self, prompt: Prompt, listen: Listener = lambda _kind, _data: None) -> dict[str, Any]:
        """Queues a prompt and returns its outputs by node id. `listen` hears each event; a node's text is "text"."""
        return self.history_of(prompt, listen)["outputs"]

    def history_of(self, prompt: Prompt, listen: Listener) -> dict[str, Any]:
        return self.wait(asyncio.run(self.follow(prompt, listen)))

    async def follow(self, prompt: Prompt, listen: Listener) -> str:
        """Queues a prompt, and passes on its events until there are no more."""
        client_id = uuid.uuid4().hex
        address = f"{self.url}/ws?clientId={client_id}"
        async with aiohttp.ClientSession() as session, session.ws_connect(address, heartbeat=300) as ws:
            response = self.post("prompt", {"prompt": prompt, "client_id": client_id})
            if not response.ok:
                raise JobRefused(refusal(response))
            job = response.json()["prompt_id"]
            async for message in ws:
                if message.type is not aiohttp.WSMsgType.TEXT:
                    continue
                kind, data = message.json()["type"], message.json()["data"]
                listen(kind, data)
                if kind == "conform.view" and data["finished"]:
                    listen("text", data["summary"])
                if kind == "executing" and data["node"] is None and data.get("prompt_id") == job:
                    return job
                if kind == "status" and not (self.is_queued(job) or self.get(f"history/{job}").json()):
                    return job
        raise ConnectionError(f"{self.url} went away during a job.")

    def images(self, output: dict[str, Any]) -> list[Image.Image]:
        return [Image.open(io.BytesIO(self.get("view", **file).content)) for file in output["images"]]


class Server(Client):
    def __init__(self, url: str, process: subprocess.Popen[bytes], base: Path) -> None:
        super().__init__(url)
        self.process, self.base = process, base


@contextmanager
def running_server(base: Path, *flags: str | Path, install_pack: bool = True) -> Iterator[Server]:
    """`base` is an empty folder for the server's models, output and log."""
    (base / "custom_nodes").mkdir(parents=True, exist_ok=True)
    (base / "models" / "checkpoints").mkdir(parents=True, exist_ok=True)
    if install_pack:
        shutil.copytree(ROOT, base / "custom_nodes" / "ComfyUI-CONFORM", ignore=NOT_INSTALLED)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command: list[str | Path] = [sys.executable, Path(os.environ["COMFYUI_PATH"], "main.py")]
    command += ["--listen", "127.0.0.1", f"--port={port}"]
    command += ["--base-directory", base, "--database-url", "sqlite:///:memory:", "--disable-api-nodes"]
    command += ["--use-pytorch-cross-attention", *flags, *([] if has_accelerator() else ["--cpu"])]
    log = base / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
    try:
        server = Server(f"http://127.0.0.1:{port}", process, base)
        deadline = time.monotonic() + 600
        while not answers(server):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"ComfyUI did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.2)
        yield server
    finally:
        process.kill()
        process.wait()


def folder_flags(base: Path, folders: dict[str, Path]) -> list[str]:
    """Shows a server more folders of models, by kind."""
    paths, named = base / "paths.yaml", {kind: str(folder.absolute()) for kind, folder in folders.items()}
    paths.write_text(json.dumps({"user": named}, ensure_ascii=False), "utf-8")
    return ["--extra-model-paths-config", str(paths)]


def checkpoint_flags(base: Path, checkpoint: Path) -> list[str]:
    return folder_flags(base, {"checkpoints": checkpoint.parent})


def answers(client: Client) -> bool:
    try:
        return client.get("system_stats").ok
    except requests.ConnectionError:
        return False
