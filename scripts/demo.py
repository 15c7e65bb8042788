"""Starts ComfyUI, queues an example workflow, and writes a sheet of plain beside guided pictures."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # first, or this file would hide the `demo` package
from harness.environment import enter

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("out"), metavar="DIR", help="where sheet.png goes (default: out)")
parser.add_argument("--prompt", metavar="TEXT", help="a prompt with two subjects, a place or a count")
parser.add_argument(
    "--groups", metavar="LINE", nargs="+", default=[], help='as in --groups "cat: red cap" "dog: blue cap"'
)
parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="an SD1.x, SD2 or SDXL .safetensors file")
parser.add_argument("--seeds", type=int, metavar="N", help="pairs to draw (default: 12, or 3 with a checkpoint)")
options = parser.parse_args()
if options.checkpoint and not (options.checkpoint.is_file() and options.checkpoint.suffix == ".safetensors"):
    parser.error(f"--checkpoint needs the path of a .safetensors file, and {options.checkpoint} is not one")
if options.seeds is not None and options.seeds < 1:
    parser.error("--seeds must be 1 or more")
enter(load_host=False)

import tempfile
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from demo.judge import judge
from demo.rows import ROWS
from harness.checkpoints import native_size
from harness.server import Client, JobFailed, Prompt, checkpoint_flags, running_server
from harness.sheet import Picture, contact_sheet
from harness.workflows import EXAMPLES, inputs_of, load_prompt, node_id


def example_for(checkpoint: Path | None) -> Path:
    if checkpoint is None:
        return EXAMPLES / "demo.json"
    return EXAMPLES / ("sdxl.json" if native_size(checkpoint) == 1024 else "sd15.json")


def marked(image: Image.Image, text: str) -> Picture:
    """The judge knows the demo model's own kinds of prompt. A picture is right if it shows that and nothing else."""
    asked = (request for row in ROWS.values() for request in row if request.caption == " ".join(text.lower().split()))
    request = None if options.checkpoint else next(asked, None)
    return Picture(image, judge(np.asarray(image, np.float32) / 255, request).exact if request else None)


def draw_pair(client: Client, prompt: Prompt, seed: int, bar: Any) -> tuple[Picture, Picture]:
    def listen(kind: str, data: Any) -> None:
        if kind == "progress":
            bar.update(max(0, done + 0.5 * data["value"] / data["max"] - bar.n))
        elif kind == "conform.view" and strength and data["status"] == "not_guided":
            raise JobFailed(data["summary"])

    pictures = []
    inputs_of(prompt, "KSampler")["seed"] = seed
    # Guided first, so that a prompt or model that cannot be guided fails at once.
    for strength in (1, 0):
        done = seed + 0.5 * (1 - strength)
        inputs_of(prompt, "ConformGuidance")["strength"] = strength
        pictures += client.images(client.run(prompt, listen)[node_id(prompt, "SaveImage")])
    text = inputs_of(prompt, "ConformTokenGroups")["text"]
    return marked(pictures[1], text), marked(pictures[0], text)


def main(base: Path) -> None:
    checkpoint = options.checkpoint
    example = example_for(checkpoint)
    options.out.mkdir(parents=True, exist_ok=True)
    flags = checkpoint_flags(base, checkpoint) if checkpoint else []
    print("Starting ComfyUI.", flush=True)
    with running_server(base, *flags) as server:
        prompt = load_prompt(example, server)
        text = inputs_of(prompt, "ConformTokenGroups")
        text.update(text=options.prompt or text["text"], groups="\n".join(options.groups))
        if checkpoint:
            inputs_of(prompt, "CheckpointLoaderSimple")["ckpt_name"] = checkpoint.name
        seeds = range(options.seeds or (3 if checkpoint else 12))
        with tqdm(total=len(seeds), bar_format="{l_bar}{bar}| {elapsed}, {remaining} left") as bar:
            pairs = {seed: draw_pair(server, prompt, seed, bar) for seed in seeds}
    title = f'"{text["text"]}", drawn by {checkpoint.name if checkpoint else "the toy demo model"}'
    contact_sheet(title, pairs, 512 if checkpoint else 160).save(options.out / "sheet.png")
    print(f"Wrote {options.out / 'sheet.png'}")


try:
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
except (JobFailed, OSError) as error:
    sys.exit(str(error))
