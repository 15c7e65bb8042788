"""Times each node, the editor's route and the live view on the demo model, in a real ComfyUI and Chromium."""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))
from harness.environment import enter

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sizes", nargs="*", default=["small"], help="small (the default) or large, which takes minutes")
parser.add_argument("--pairs", type=int, default=20, help="small jobs with and without the view (default: 20)")
options = parser.parse_args()
enter("playwright", load_host=False)

import itertools
import math
import shutil
import statistics
import tempfile
import time
from typing import Any

from scipy.stats import ttest_1samp

from harness.browser import Page, open_page
from harness.host import ROOT
from harness.server import NOT_INSTALLED, Client, Prompt, running_server
from harness.workflows import EXAMPLES, inputs_of, load_prompt, node_id

SEEDS = itertools.count(1)
SETTLE_MS = 1000  # or a job would pay for drawing the result of the one before
KINDS = ("cat", "dog", "fox", "bear", "rabbit", "pig", "horse", "owl")
CAST = " and ".join(f"a {kind} with a red cap and a blue coat" for kind in KINDS)
LARGE_TEXT = " ".join(itertools.islice(itertools.chain(CAST.split(), itertools.cycle(["softly", "lit,"])), 2000))
LARGE_GROUPS = "\n".join(f"{kind}: red#{n} cap#{n}; blue#{n} coat#{n}" for n, kind in enumerate(KINDS, 1))


def graph(server: Client, size: str) -> Prompt:
    """The demo, with CONFORM KSampler and Attention Capture beside it. Large: 2,000 words, 8 pictures of 2,048 px."""
    prompt = load_prompt(EXAMPLES / "demo.json", server)
    del prompt[node_id(prompt, "SaveImage")]
    sampler, guidance = inputs_of(prompt, "KSampler"), inputs_of(prompt, "ConformGuidance")
    if size == "large":
        inputs_of(prompt, "ConformTokenGroups").update(text=LARGE_TEXT, groups=LARGE_GROUPS)
        inputs_of(prompt, "EmptyLatentImage").update(width=2048, height=2048, batch_size=8)
        sampler.update(steps=1, cfg=1)
    # New values, so that ComfyUI's cache holds none of the nodes.
    sampler["seed"] = next(SEEDS)
    guidance["strength"] += sampler["seed"] / 1000
    inputs_of(prompt, "ConformTokenGroups")["text"] += "." * sampler["seed"]
    model = guidance["model"]
    added = {
        "ConformKSampler": sampler | {"model": model, "mode": "auto", "strength": 1},
        "LatentFromBatch": {"samples": [node_id(prompt, "KSampler"), 0], "batch_index": 0, "length": 1},
        "AttentionCapture": {"model": model, "conditioning": sampler["positive"], "latent": ["LatentFromBatch", 0]},
    }
    prompt |= {kind: {"class_type": kind, "inputs": inputs} for kind, inputs in added.items()}
    return prompt | {f"end {kind}": {"class_type": "Sink", "inputs": {"value": [kind, 0]}} for kind in added}


def time_nodes(server: Client, size: str) -> None:
    prompt = graph(server, size)
    starts: list[tuple[str, float]] = []
    views: list[int] = []

    def listen(kind: str, data: Any) -> None:
        if kind == "executing":
            starts.append((data["node"], time.perf_counter()))
        elif kind == "conform.view":
            views.append(len(str(data)))

    server.get("view_seconds")
    server.run(prompt, listen)
    seconds = {prompt[key]["class_type"]: end - start for (key, start), (_, end) in itertools.pairwise(starts)}
    for kind in ("ConformTokenGroups", "ConformGuidance", "KSampler", "ConformKSampler", "AttentionCapture"):
        print(f"{size}, {kind}: {seconds[kind]:.3f} s")
    share = server.get("view_seconds").json() / (seconds["KSampler"] + seconds["ConformKSampler"])
    print(f"{size}, live view in the server: {share:.2%} of sampling, {len(views)} views of {max(views):,} B at most")
    text = inputs_of(prompt, "ConformTokenGroups")
    for name, groups in (("automatic", ""), ("given", text["groups"] or "cat\ndog")):
        answer = server.post("conform/groups", {"prompt": text["text"], "groups": groups})
        answer.raise_for_status()
        print(f"{size}, editor's route, {name} groups: {1000 * answer.elapsed.total_seconds():.0f} ms")


def time_page(page: Page) -> None:
    """Whole jobs queued from the page, with the view and with a Guidance node that tells nothing."""
    page.use_nodes_2(True)
    page.open(EXAMPLES / "demo.json")
    page.set("KSampler", steps=50)

    def seconds(seed: int, silent: bool) -> float:
        page.server.get("silence", on=str(int(silent)))
        page.set("KSampler", seed=seed)
        page.tab.wait_for_timeout(SETTLE_MS)
        page.queue()
        stamps = dict(page.server.wait(page.last_job)["status"]["messages"])
        return stamps["execution_success"]["timestamp"] - stamps["execution_start"]["timestamp"]

    seconds(next(SEEDS), silent=False)
    # Alternating the order cancels any drift in the machine's speed.
    orders = [(pair % 2 == 0, pair % 2 == 1) for pair in range(options.pairs)]
    pairs = [{silent: seconds(next(SEEDS), silent) for silent in order} for order in orders]
    # A plain mean of ratios would count the jobs' scatter as a cost.
    logs = [math.log(pair[False] / pair[True]) for pair in pairs]
    added, low, high = map(math.expm1, (statistics.mean(logs), *ttest_1samp(logs, 0).confidence_interval()))
    print(f"small, live view drawn in the page: adds {added:+.1%} ({low:+.1%} to {high:+.1%})")


with tempfile.TemporaryDirectory() as scratch:
    base = Path(scratch)
    shutil.copytree(ROOT, base / "conform", ignore=NOT_INSTALLED)
    (base / "custom_nodes").mkdir()
    shutil.copy(Path(__file__).with_name("interface_probe.py"), base / "custom_nodes")
    with running_server(base, install_pack=False) as server:
        print(f"loading the pack, compiled afresh: {1000 * server.get('load_seconds').json():.0f} ms")
        server.run(graph(server, "small"))  # loads the model
        for size in options.sizes:
            time_nodes(server, size)
        if "small" in options.sizes and options.pairs > 1:
            with open_page(server) as page:
                time_page(page)
