"""The model under test, as a workflow: the user's own, or one written here for a checkpoint or a toy."""

import hashlib
import mmap
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.checkpoints import native_size
from harness.host import ROOT

from .prompt_files import parse_json, read_text
from .records import BenchmarkError
from .workflow import Workflow

TOY = ROOT / "demo" / "weights.safetensors"
TOY_LOADERS = {"BenchmarkToy", "ConformDemoModel"}
TOY_SAMPLING = {"size": 512, "steps": 8, "cfg": 2.0, "sampler_name": "euler", "scheduler": "simple"}
PAPER_SAMPLING = {"steps": 50, "cfg": 7.5, "sampler_name": "euler", "scheduler": "ddim_uniform"}


@dataclass(frozen=True)
class Model:
    name: str
    workflow: Workflow
    folders: dict[str, Path]  # by kind, for the benchmark's own servers
    version: str  # changes with the model's files, as far as they can be seen from here

    @property
    def is_toy(self) -> bool:
        return any(node["class_type"] in TOY_LOADERS for node in self.workflow.nodes.values())


def one_file_model(loader: str, path: Path, sampling: dict[str, Any]) -> Model:
    links = {"model": ["loader", 0], "positive": ["positive", 0], "negative": ["negative", 0]}
    size = sampling.pop("size")
    nodes: dict[str, tuple[str, dict[str, Any]]] = {
        "loader": (loader, {"ckpt_name": path.name}),
        "positive": ("CLIPTextEncode", {"clip": ["loader", 1], "text": ""}),
        "negative": ("CLIPTextEncode", {"clip": ["loader", 1], "text": ""}),
        "empty": ("EmptyLatentImage", {"width": size, "height": size, "batch_size": 1}),
        "sampler": ("KSampler", links | sampling | {"latent_image": ["empty", 0], "seed": 0, "denoise": 1}),
        "decode": ("VAEDecode", {"samples": ["sampler", 0], "vae": ["loader", 2]}),
        "save": ("SaveImage", {"images": ["decode", 0]}),
    }
    workflow = Workflow({key: {"class_type": kind, "inputs": inputs} for key, (kind, inputs) in nodes.items()})
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return Model(path.name, workflow, {"checkpoints": path.parent}, hashlib.sha256(content).hexdigest())


def toy_model(path: Path, given: dict[str, Any]) -> Model:
    if not (path.is_file() and path.stat().st_size):
        raise BenchmarkError(f"--toy needs a file written by demo/train.py, and {path} is not one.")
    return one_file_model("BenchmarkToy", path, TOY_SAMPLING | given)


def checkpoint_model(path: Path, given: dict[str, Any]) -> Model:
    size = native_size(path)
    if size is None and not given.keys() >= {"size", "cfg", "scheduler"}:
        raise BenchmarkError(f"{path.name} is not SD1.x, SD2 or SDXL. Give its --size, --cfg and --scheduler.")
    return one_file_model("CheckpointLoaderSimple", path, PAPER_SAMPLING | {"size": size} | given)


def workflow_model(path: Path, models: Path | None, given: dict[str, Any]) -> Model:
    try:
        workflow = Workflow(parse_json(read_text(path)))
    except (AttributeError, KeyError, TypeError):
        raise BenchmarkError(f"{path} is not a whole API workflow. In ComfyUI, choose File > Export (API).") from None
    except BenchmarkError as error:
        raise BenchmarkError(f"{path}: {error}") from None
    workflow.change(given)
    if models and not models.is_dir():
        raise BenchmarkError(f"--models needs ComfyUI's models folder, and {models} is not a folder.")
    models = models or Path(os.environ["COMFYUI_PATH"], "models")
    folders = {folder.name: folder for folder in sorted(models.glob("*")) if folder.is_dir()}
    names = [name for key in workflow.nodes for field, name in workflow.inputs(key).items() if "_name" in field]
    files = [file for folder in folders.values() for name in names if (file := folder / str(name)).is_file()]
    return Model(path.name, workflow, folders, str([(file.stat().st_size, file.stat().st_mtime) for file in files]))
