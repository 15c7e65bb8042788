"""Does guidance help on this model, and what does it cost? Run the same command again to go on after a stop."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter, install

enter("matplotlib", load_host=False)

import argparse
import signal
from contextlib import closing
from dataclasses import replace

from PIL import Image

from benchmarks.comparison.arms import ARMS
from benchmarks.comparison.judges import JUDGES, REQUIREMENTS
from benchmarks.comparison.models import Checkpoint, Sampling
from benchmarks.comparison.prompts import BUILT_IN
from benchmarks.comparison.records import Case, ComparisonError, Judge
from benchmarks.comparison.report import write_report
from benchmarks.comparison.run import Comparison, choose_cases
from benchmarks.comparison.store import Store
from benchmarks.comparison.tables import markdown
from demo.scenes import CANVAS

PAPER_SETS = ["animal-animal", "animal-object", "object-object", "multi-object"]


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def address(text: str) -> str:
    text = text.strip().rstrip("/")
    return text if "://" in text else f"http://{text}"


def arm_name(text: str) -> str:
    return text.lower().replace("_", "-")


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--checkpoint", type=Path, metavar="FILE", help="a .safetensors file (default: the demo model)")
    add("--server", type=address, nargs="+", action="extend", default=[], metavar="URL", help="default: start one")
    add("--out", type=Path, default=Path("out/faithfulness"), metavar="DIR", help="default: %(default)s")
    add("--sets", nargs="+", metavar="SET", help=f"prompt files, or any of {', '.join(BUILT_IN)}")
    add("--prompts", type=count, metavar="N", help="the first N of each set (default: 5; demo: 20; with --sets: all)")
    add("--seeds", type=count, metavar="N", help="pictures for each prompt and arm (default: 4; demo: 10)")
    add("--arms", type=arm_name, nargs="+", choices=ARMS, default=[], metavar="ARM", help=f"of {', '.join(ARMS)}")
    add("--judges", type=str.lower, nargs="*", choices=JUDGES, help="default: all that suit the model")
    add("--size", type=count, metavar="PIXELS", help="default: 512 on SD1.x, 768 on SD2, 1024 on SDXL")
    add("--cfg", type=float, help=f"default: {Sampling.cfg}; demo: 3")
    add("--steps", type=count, help=f"default: {Sampling.steps}")
    add("--sampler", type=str.lower, help=f"default: {Sampling.sampler}")
    add("--scheduler", type=str.lower, help=f"default: {Sampling.scheduler}")
    add("--batch", type=count, metavar="N", help="pictures a job (default: 1; demo: 10)")
    return parser.parse_args()


def sampling_from(options: argparse.Namespace) -> Sampling:
    names = "size", "cfg", "steps", "sampler", "scheduler", "batch"
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    if options.checkpoint is None:
        if given.get("size", 512) != 512:
            raise ComparisonError("The demo model draws at one size. Leave out --size, or give a --checkpoint.")
        return replace(Sampling(None, 512, cfg=3.0, batch=10), **given)
    checkpoint = Checkpoint.read(options.checkpoint)
    if checkpoint.usual_size is None and not given.keys() >= {"size", "cfg", "scheduler"}:
        raise ComparisonError(
            f"{checkpoint.path.name} is not SD1.x, SD2 or SDXL. Give its --size, --cfg and --scheduler."
        )
    return replace(Sampling(checkpoint, checkpoint.usual_size or options.size), **given)


def judges_from(options: argparse.Namespace, cases: list[Case]) -> list[Judge]:
    usual = [name for name in JUDGES if (name == "pixel") == (options.checkpoint is None)]
    judges = {name: JUDGES[name]() for name in (usual if options.judges is None else options.judges)}
    if "pixel" in judges:
        if options.checkpoint:
            raise ComparisonError("The pixel judge reads only the demo model's pictures. Leave it out of --judges.")
        for case in cases:  # so that a prompt it cannot read is refused before the drawing, not after
            judges["pixel"].score([Image.new("RGB", (CANVAS, CANVAS))], case)
    if judges.keys() - {"pixel"}:
        install(list(REQUIREMENTS))
    return list(judges.values())


def main() -> None:
    options = read_options()
    sampling = sampling_from(options)
    sets, prompts, seeds = (PAPER_SETS, 5, 4) if sampling.checkpoint else (["demo"], 20, 10)
    cases, notes = choose_cases(options.sets or sets, options.prompts or (None if options.sets else prompts))
    judges = judges_from(options, cases)
    comparison = Comparison(sampling, cases, options.seeds or seeds, options.arms, notes)
    with closing(Store(options.out)) as store:
        comparison.draw(store, list(dict.fromkeys(options.server)))
        results = comparison.results(store, judges)
        write_report(results, options.out / "report.html")
    print(markdown(results), *results.notes, f"Wrote {options.out / 'report.html'}", sep="\n")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the comparison's own server stops too
    try:
        main()
    except (ComparisonError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command to go on.")
