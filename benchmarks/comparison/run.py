"""A whole comparison: choose the prompts, draw what is missing, measure it."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from requests import RequestException

from conform_core.groups import GroupsError, resolve_groups

from .arms import ARMS, STRUCTURE, STRUCTURE_NODE
from .drawing import Drawing
from .jobs import blocks_of
from .measuring import Measuring
from .models import Sampling
from .prompts import load_cases
from .records import PLAIN, Case, ComparisonError, Judge, Results
from .servers import STRUCTURE_FILE, Worker, own_server
from .store import Store


def choose_cases(sources: Sequence[str], per_set: int | None) -> tuple[list[Case], list[str]]:
    """The first prompts of each set that can be guided, and a note on those passed over."""
    chosen: dict[str, Case] = {}
    counts: Counter[str] = Counter()
    passed_over = 0
    for case in (case for source in sources for case in load_cases(source)):
        if case.text in chosen or counts[case.prompt_set] == per_set:
            continue
        try:
            groups = resolve_groups(case.text, case.groups).groups
        except GroupsError as error:
            raise ComparisonError(f'"{case.text[:60]}" cannot be used. {error}') from None
        if min(len(groups), len(case.subjects)) < 2:
            passed_over += 1
        else:
            chosen[case.text] = case
            counts[case.prompt_set] += 1
    if not chosen:
        raise ComparisonError('No prompt has two subjects to contrast. Give some like "a red car and a blue bench".')
    note = f"Prompts with fewer than two subjects are not guided, and were passed over: {passed_over}."
    return list(chosen.values()), [note] * bool(passed_over)


def reachable(urls: Sequence[str], sampling: Sampling) -> list[Worker]:
    workers = []
    for url in urls:
        try:
            workers.append(Worker(url, sampling))
        except RequestException as error:
            print(f"{url} does not answer as ComfyUI ({type(error).__name__}), and is left out.", file=sys.stderr)
    if not workers:
        raise ComparisonError("No server answers. Start ComfyUI there, or leave out --server to have one started.")
    return workers


@dataclass
class Comparison:
    sampling: Sampling
    cases: list[Case]
    seeds: int
    named_arms: Sequence[str]  # empty is all that can run
    notes: list[str]

    def __post_init__(self) -> None:
        self.arms = list(dict.fromkeys([PLAIN, *(self.named_arms or ARMS)]))
        self.blocks = blocks_of(self.cases, self.seeds, self.arms, self.sampling)
        if not self.sampling.is_unet:
            self.without_structure("It is defined for UNets only.")

    def without_structure(self, reason: str) -> None:
        if STRUCTURE in self.named_arms:
            raise ComparisonError(f"The {STRUCTURE} arm cannot run. {reason}")
        if STRUCTURE in self.arms:
            self.arms.remove(STRUCTURE)
            self.blocks = [[job for job in block if job.arm != STRUCTURE] for block in self.blocks]
            self.notes.append(f"The {STRUCTURE} arm is left out. {reason}")
            print(self.notes[-1], file=sys.stderr)

    def draw(self, store: Store, urls: Sequence[str]) -> None:
        if not (missing := Drawing(self.blocks, store).missing()):
            return
        with ExitStack() as servers:
            if not urls:
                print("Starting ComfyUI.", file=sys.stderr)
            workers = reachable(urls, self.sampling) if urls else [servers.enter_context(own_server(self.sampling))]
            lacking = [worker.name for worker in workers if STRUCTURE_NODE not in worker.node_types]
            if lacking and any(job.arm == STRUCTURE for block in missing for job in block):
                self.without_structure(
                    f"Copy benchmarks/comparison/{STRUCTURE_FILE.name} into each server's custom_nodes, and restart."
                )
            Drawing(self.blocks, store).run(workers)

    def results(self, store: Store, judges: Sequence[Judge]) -> Results:
        measuring = Measuring(self.blocks, self.cases, self.seeds, store)
        measures, notes = measuring.judge(judges)
        receipts = [store.receipt(job) for job in measuring.jobs]
        if skipped := sum("Skipped" in receipt.summary.rpartition(" mode, ")[2] for receipt in receipts):
            notes.append(
                f"{skipped} jobs skipped updates whose gradient was not finite. Try the model in bf16 or fp32."
            )
        servers = Counter(device for _, device in {(receipt.server, receipt.device) for receipt in receipts})
        devices = "; ".join(f"{count} x {device}" for device, count in sorted(servers.items()))
        file = self.sampling.checkpoint
        return Results(
            f"Guidance on {file.path.name if file else 'the toy demo model'}",
            self.sampling.describe() | {"Servers": devices},
            (*self.notes, *notes),
            tuple(self.cases),
            self.seeds,
            tuple(measures),
            measuring.outcomes(self.arms, measures),
            measuring.picture,
        )
