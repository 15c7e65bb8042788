"""Draws the same prompts and seeds with each method, judges the pictures and prints the gains.

Run the same command again to go on after a stop. docs/benchmark.md explains the options and the figures.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from harness.environment import install

from .arms import ARMS, PLAIN, read_arm
from .drawing import draw
from .jobs import plan_jobs
from .judges import JUDGES, REQUIREMENTS
from .models import TOY, Model, checkpoint_model, toy_model, workflow_model
from .prompt_sets import REAL_SETS, TOY_SETS
from .prompts import choose_prompts
from .records import BenchmarkError, Case, Judge
from .scoring import score
from .tables import Results, markdown

LARGEST_BATCH = 64  # that ComfyUI's Latent From Batch takes


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def address(text: str) -> str:
    text = text.strip().rstrip("/")
    return text if "://" in text else f"http://{text}"


def time_ratio(text: str) -> tuple[str, float]:
    arm, ratio = text.rsplit("=", 1)
    if not 0 < float(ratio) < 1000:
        raise argparse.ArgumentTypeError("must be like fast=1.4")
    return read_arm(arm).name, float(ratio)


def read_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python benchmarks/faithfulness", description=__doc__)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--workflow", type=Path, metavar="FILE", help="from ComfyUI's Export (API)")
    add("--checkpoint", type=Path, metavar="FILE", help="a .safetensors file with its text encoder and VAE")
    add("--toy", type=Path, default=TOY, metavar="FILE", help="from demo/train.py (default: the demo model)")
    add = parser.add_argument
    add("--server", type=address, nargs="+", default=[], metavar="URL", help="running ComfyUIs to draw on")
    add("--start", type=count, default=1, metavar="N", help="without --server: how many to start")
    add("--models", type=Path, metavar="DIR", help="without --server: ComfyUI's models folder, for --workflow")
    add("--out", type=Path, default=Path("out/faithfulness"), metavar="DIR", help="default: %(default)s")
    add("--report", action="store_true", help="also write report.html, with pictures and a blind vote")
    add("--sets", nargs="+", metavar="SET", help=f"prompt files, {', '.join(REAL_SETS)}; toys: {', '.join(TOY_SETS)}")
    add("--tags", nargs="+", default=[], metavar="TAG", help="only these kinds of a file's prompts, such as position")
    add("--split", choices=["report", "tune"], default="report", help="of the toys' sets")
    add("--pictures", type=count, metavar="N", help="for each set and arm (default: 20; toys: 1000)")
    add("--prompts", type=count, metavar="N", help="the first N of each set, in place of --pictures")
    add("--seeds", type=count, metavar="N", help="pictures for each prompt (default: 4; toys: 25)")
    add("--batch", type=count, metavar="N", help="pictures a job (default: 1; toys: 25)")
    add("--arms", nargs="+", default=["fast", "keep_layout"], metavar="ARM", help=f"{', '.join(ARMS)}, fast:strength=2")
    add("--time", type=time_ratio, nargs="+", default=[], metavar="ARM=RATIO", help="for re-rolling; else measured")
    add("--judges", type=str.lower, nargs="*", choices=JUDGES, help="default: all that suit the model")
    add("--size", type=count, metavar="PIXELS")
    add("--steps", type=count)
    add("--cfg", type=float)
    add("--sampler", type=str.lower, dest="sampler_name")
    add("--scheduler", type=str.lower)
    return parser.parse_args(arguments)


def model_from(options: argparse.Namespace) -> Model:
    names = "size", "steps", "cfg", "sampler_name", "scheduler"
    given: dict[str, Any] = {name: value for name in names if (value := getattr(options, name)) is not None}
    if options.workflow:
        model = workflow_model(options.workflow, options.models, given)
    else:
        model = checkpoint_model(options.checkpoint, given) if options.checkpoint else toy_model(options.toy, given)
    if model.is_toy and given.get("size", 512) != 512:
        raise BenchmarkError("The toys draw at one size. Leave out --size.")
    return model


def judges_from(names: list[str] | None, model: Model, cases: list[Case]) -> list[Judge]:
    if names is None:
        names = [name for name in JUDGES if (name == "toy") == model.is_toy]
    if "toy" in names and not (model.is_toy and all(case.request for case in cases)):
        raise BenchmarkError(
            f"The toy judge reads only a toy's pictures of {', '.join(TOY_SETS)}. Give other --judges."
        )
    if set(names) - {"toy"}:
        install(REQUIREMENTS)
    return [JUDGES[name]() for name in dict.fromkeys(names)]


def main(arguments: list[str]) -> Results:
    options = read_options(arguments)
    model = model_from(options)
    arms = list({arm.name: arm for arm in map(read_arm, [PLAIN, *options.arms])}.values())
    sets, pictures, seeds, batch = (TOY_SETS, 1000, 25, 25) if model.is_toy else (REAL_SETS, 20, 4, 1)
    if (batch := options.batch or batch) > LARGEST_BATCH:
        raise BenchmarkError(f"--batch can be {LARGEST_BATCH} at most.")
    if unknown := dict(options.time).keys() - {arm.name for arm in arms}:
        raise BenchmarkError(f"--time names {', '.join(unknown)}, which is not among the --arms.")
    pictures, seeds = options.pictures or pictures, options.seeds or seeds
    most = options.prompts or -(-pictures // seeds)
    chosen, notes = choose_prompts(options.sets or list(sets), most, options.tags, options.split)
    # A set with too few prompts makes up its pictures with more seeds.
    wanted = {
        case: seeds if options.seeds or options.prompts else -(-pictures // len(cases))
        for cases in chosen.values()
        for case in cases
    }
    judges = judges_from(options.judges, model, list(wanted))
    blocks = plan_jobs(model, arms, wanted, batch, options.out / "pictures")
    print(*notes, sep="\n", file=sys.stderr)
    try:
        with FileLock(options.out / "lock", timeout=0):
            draw(blocks, model, list(dict.fromkeys(options.server)), options.start)
            scores, measures, remarks = score(blocks, judges)
    except Timeout:
        raise BenchmarkError(f"Another run is using {options.out}. Stop it, or give another --out.") from None
    scores.to_csv(options.out / "scores.csv", errors="replace")
    sets_of_texts = {name: [case.text for case in cases] for name, cases in chosen.items()}
    results = Results(model.name, model.workflow.describe(), arms, measures, scores, sets_of_texts, dict(options.time))
    results.notes += notes + remarks
    print(markdown(results))
    if options.report:
        from .report import write_report

        write_report(results, options.out / "report.html")
        print(f"Wrote {options.out / 'report.html'}")
    return results
