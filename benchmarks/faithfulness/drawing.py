"""Spreads the jobs over the servers, and goes on with the others when one is lost."""

import sys
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from typing import Any

from aiohttp import ClientError
from requests import RequestException
from tqdm import tqdm

from harness.server import JobLost

from .jobs import Job
from .models import Model
from .records import BenchmarkError
from .servers import Worker, own_server


def unfinished(blocks: Sequence[list[Job]]) -> deque[list[Job]]:
    """A block's first job also pays for encoding the prompt, so the arms take turns at it."""
    left = filter(None, ([job for job in block if job.missing()] for block in blocks))
    return deque(jobs[turn % len(jobs) :] + jobs[: turn % len(jobs)] for turn, jobs in enumerate(left))


def reachable(urls: Sequence[str]) -> list[Worker]:
    workers = []
    for url in urls:
        try:
            workers.append(Worker(url))
        except RequestException as error:
            print(f"{url} does not answer as ComfyUI ({type(error).__name__}), and is left out.", file=sys.stderr)
    return workers


def draw(blocks: Sequence[list[Job]], model: Model, urls: Sequence[str], own_servers: int) -> None:
    if not (waiting := unfinished(blocks)):
        return
    total = sum(len(job.missing()) for block in waiting for job in block)
    with ExitStack() as stack:
        bar = stack.enter_context(tqdm(desc="Drawing", total=total, unit=" pictures", smoothing=0, mininterval=2))
        workers = reachable(urls) if urls else [stack.enter_context(own_server(model)) for _ in range(own_servers)]
        for worker in workers:  # so that a missing node is named at once, whichever arm needs it
            for job in waiting[0]:
                worker.fit(job.graph(job.missing()))
        while waiting:
            if not workers:
                raise BenchmarkError("No server answers. Start one, or leave out --server, and run the command again.")
            workers = draw_round(waiting, workers, bar)
            waiting = unfinished(blocks)


def draw_round(waiting: deque[list[Job]], workers: list[Worker], bar: Any) -> list[Worker]:
    """Returns the workers that lasted. One draws a whole block, so that its times compare."""
    stop, said = threading.Event(), {""}

    def listen(*_: Any) -> None:
        if stop.is_set():
            raise CancelledError

    def work(worker: Worker) -> bool:
        try:
            while block := next_block():
                for job in block:
                    count = len(job.missing())
                    if (remark := worker.draw(job, listen).get("remark", "")) not in said:
                        said.add(remark)
                        bar.write(f'{job.arm.name} on "{job.case.text}": {remark}', sys.stderr)
                    bar.update(count)
        except (RequestException, ClientError, ConnectionError, JobLost) as error:
            bar.write(f"Lost {worker.name} ({type(error).__name__}). Others take its jobs.", sys.stderr)
            return False
        return True

    def next_block() -> list[Job]:
        try:
            return waiting.popleft()
        except IndexError:
            return []

    with ThreadPoolExecutor(len(workers)) as pool:
        shifts = {pool.submit(work, worker): worker for worker in workers}
        try:
            return [shifts[shift] for shift in as_completed(shifts) if shift.result()]
        finally:
            stop.set()
