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
NOT_INSTALLED = shutil.ignore_patterns(".*", "__pycache__", "tests", "out")


class JobFailed(RuntimeError):
    pass


def refusal(response: requests.Response) -> str:
    """Why the server would not queue a prompt."""
    errors = [error for node in response.json()["node_errors"].values() for error in node["errors"]]
    return "; ".join(f"{error['message']}: {error['details']}" for error in errors) or response.text


class Client:
    def __init__(self, url: str) -> None:
        self.url = url

    def get(self, path: str, **query: str) -> requests.Response:
        response = requests.get(f"{self.url}/{path}", params=query, timeout=60)
        response.raise_for_status()
        return response

    def post(self, path: str, body: Any) -> requests.Response:
        return requests.post(f"{self.url}/{path}", json=body, timeout=60)

    def run(self, prompt: Prompt, listen: Callable[[str, Any], None] = lambda _kind, _data: None) -> dict[str, Any]:
        """Queues a prompt and returns its outputs by node id. `listen` hears each event; a node's text is "text"."""
        job = asyncio.run(self.follow(prompt, listen))
        return self.get(f"history/{job}").json()[job]["outputs"]

    async def follow(self, prompt: Prompt, listen: Callable[[str, Any], None]) -> str:
        client_id = uuid.uuid4().hex
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{self.url}/ws?clientId={client_id}") as ws:
            response = self.post("prompt", {"prompt": prompt, "client_id": client_id})
            if not response.ok:
                raise JobFailed(refusal(response))
            job, failure = response.json()["prompt_id"], None
            async for message in ws:
                if message.type is aiohttp.WSMsgType.BINARY:
                    continue
                kind, data = message.json()["type"], message.json()["data"]
                listen(kind, data)
                if kind == "conform.view" and data["finished"]:
                    listen("text", data["summary"])
                if kind in ("execution_error", "execution_interrupted"):
                    failure = data.get("exception_message", "The job was cancelled.").strip()
                if kind == "executing" and data["node"] is None and data.get("prompt_id") == job:
                    if failure:
                        raise JobFailed(failure)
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


def checkpoint_flags(base: Path, checkpoint: Path) -> list[str]:
    """Shows a server the folder that holds `checkpoint`."""
    paths = base / "paths.yaml"
    paths.write_text(
        json.dumps({"user": {"checkpoints": str(checkpoint.absolute().parent)}}, ensure_ascii=False), "utf-8"
    )
    return ["--extra-model-paths-config", str(paths)]


def answers(client: Client) -> bool:
    try:
        return client.get("system_stats").ok
    except requests.ConnectionError:
        return False
