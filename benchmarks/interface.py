"""Times the pack's load, the group editor's answers and the live view, in a real ComfyUI and Chromium."""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", default=["load", "editor", "view"], help="load, editor or view (default: all)")
parser.add_argument("--pairs", type=int, default=20, help="sampling runs with and without the view (default: 20)")
options = parser.parse_args()
enter("playwright", load_host=False)

import copy
import itertools
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.paired import compare
from harness.browser import Page, open_page
from harness.host import ROOT
from harness.server import NOT_INSTALLED, Client, Prompt, running_server
from harness.workflows import EXAMPLES, inputs_of, load_prompt, node_id

UNUSED_SEEDS = itertools.count()
SENTENCE = (
    "a red backpack leans on a small green suitcase beside the wooden bench while a white dog sleeps in sunlight,"
)
LONG_PROMPT = " ".join(itertools.islice(itertools.cycle(SENTENCE.split()), 300))
# From an action until the chips have changed and the frame that shows them is drawn.
ANSWER_TIME = """async (target, action) => {
    const words = [...document.querySelectorAll(".conform-words")].find(words => words.checkVisibility());
    const shown = () => [...words.children].map(chip => chip.ariaLabel).join();
    const [before, start] = [shown(), performance.now()];
    const changed = new Promise(resolve => new MutationObserver((_, observer) => {
        if (shown() !== before) resolve(observer.disconnect());
    }).observe(words, {subtree: true, attributes: true}));
    if (action === "click") target.click();
    else { target.value += "s"; target.dispatchEvent(new Event("input", {bubbles: true})); }
    await changed;
    await new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""


def time_load(base: Path) -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # as for a user, only the first start compiles the pack
    for start in range(6):
        clock = time.perf_counter()
        with running_server(base, install_pack=False):
            whole, pack = time.perf_counter() - clock, float((base / "load_seconds").read_text())
        print(f"load, {'again' if start else 'first start'}: {1000 * pack:.0f} ms, {pack / whole:.2%} of {whole:.1f} s")


def time_editor(page: Page) -> None:
    for renderer, nodes_2 in (("classic", False), ("Nodes 2.0", True)):
        page.use_nodes_2(nodes_2)
        page.open(EXAMPLES / "demo.json")
        page.set("ConformTokenGroups", text=LONG_PROMPT)
        box, chip = page.prompt_box(LONG_PROMPT), page.tab.locator(".conform-word:visible").nth(299)
        chip.wait_for()
        for action, target in (("key", box), ("click", chip)):
            times = [target.evaluate(ANSWER_TIME, action) for _ in range(30)]
            print(f"editor, {renderer}, {action}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")


def seconds_with_page(page: Page, prompt: Prompt) -> float:
    return page.tab.evaluate(
        """async output => {
            const stamp = kind => new Promise(resolve =>
                app.api.addEventListener(kind, event => resolve(event.detail.timestamp), {once: true}));
            const [start, end] = [stamp("execution_start"), stamp("execution_success")];
            await app.api.queuePrompt(0, {output, workflow: {id: app.rootGraph.id}});
            return (await end - await start) / 1000;
        }""",
        prompt,
    )


def seconds_with_listener(server: Client, prompt: Prompt) -> float:
    events: dict[str, Any] = {}
    server.run(prompt, events.__setitem__)
    return (events["execution_success"]["timestamp"] - events["execution_start"]["timestamp"]) / 1000


def time_view(server: Client, audience: str, seconds: Callable[[Prompt], float]) -> None:
    demo = load_prompt(EXAMPLES / "demo.json", server)

    def job(mode: str, seed: int, silent: bool) -> float:
        prompt = copy.deepcopy(demo)
        inputs_of(prompt, "KSampler").update(seed=seed, steps=50)
        inputs_of(prompt, "ConformGuidance")["mode"] = mode
        if silent:
            prompt["silent"] = prompt.pop(node_id(prompt, "ConformGuidance"))
            inputs_of(prompt, "KSampler")["model"] = ["silent", 0]
        return seconds(prompt)

    job("fast", next(UNUSED_SEEDS), silent=False)
    for mode in ("fast", "paper"):
        # Alternating the order cancels any drift in the machine's speed.
        seeds = itertools.islice(UNUSED_SEEDS, options.pairs)
        pairs = [{silent: job(mode, seed, silent) for silent in (seed % 2 == 0, seed % 2 == 1)} for seed in seeds]
        added = compare([[1]] * len(pairs), [[pair[False] / pair[True]] for pair in pairs])
        base = statistics.median(pair[True] for pair in pairs)
        print(f"live view, {audience}, {mode} mode: adds {added.points()} % to {base:.2f} s")


with tempfile.TemporaryDirectory() as scratch:
    base = Path(scratch)
    shutil.copytree(ROOT, base / "conform", ignore=NOT_INSTALLED)
    (base / "custom_nodes").mkdir()
    shutil.copy(ROOT / "benchmarks" / "interface_probe.py", base / "custom_nodes")
    if "load" in options.parts:
        time_load(base)
    with running_server(base, install_pack=False) as server:
        if "view" in options.parts:
            time_view(server, "sent to a script", partial(seconds_with_listener, server))
        with open_page(server) as page:
            if "editor" in options.parts:
                time_editor(page)
            if "view" in options.parts:
                page.use_nodes_2(True)
                page.open(EXAMPLES / "demo.json")
                time_view(server, "drawn in the page", partial(seconds_with_page, page))
                page.tab.wait_for_selector(".conform-maps canvas")
