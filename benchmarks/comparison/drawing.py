"""Spreads the jobs over the servers, and goes on with the others when one is lost."""

import sys
import threading
import uuid
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace

from requests import HTTPError, RequestException
from tqdm import tqdm

from .arms import ARMS
from .jobs import Job
from .records import PLAIN, ComparisonError
from .servers import JobLost, Worker
from .store import Store


class Drawing:
    def __init__(self, blocks: Sequence[Sequence[Job]], store: Store) -> None:
        self.blocks, self.store = blocks, store
        self.stop = threading.Event()
        self.waiting: deque[list[Job]] = deque()
        self.drawn: dict[str, int] = {}

    def missing(self) -> list[list[Job]]:
        return [left for block in self.blocks if (left := [job for job in block if not self.store.is_done(job)])]

    def run(self, workers: Sequence[Worker]) -> None:
        total, left = (sum(len(job.seeds) for block in part for job in block) for part in (self.blocks, self.missing()))
        self.drawn = {worker.name: 0 for worker in workers}
        with tqdm(desc="Drawing", total=total, initial=total - left, unit=" pictures", smoothing=0) as self.bar:
            while missing := self.missing():
                if not workers:
                    raise ComparisonError("No server answers any more. Start one, and run the same command to go on.")
                workers = self.round(workers, missing)

    def round(self, workers: Sequence[Worker], missing: list[list[Job]]) -> list[Worker]:
        """Draws until no block is waiting, and returns the workers that still answer."""
        # A block goes back to the server that was last given one of its jobs, which may have drawn it meanwhile.
        resumed: dict[str, list[list[Job]]] = {worker.name: [] for worker in workers}
        self.waiting.clear()
        for block in missing:
            tickets = [ticket for job in block if (ticket := self.store.get(job, "ticket"))]
            owner = next((ticket["server"] for ticket in tickets if ticket["server"] in resumed), None)
            (resumed[owner] if owner else self.waiting).append(block)

        with ThreadPoolExecutor(len(workers)) as pool:
            shifts = {pool.submit(self.work, worker, resumed[worker.name], missing): worker for worker in workers}
            try:
                return [shifts[shift] for shift in as_completed(shifts) if shift.result()]
            except BaseException:
                self.stop.set()
                raise

    def work(self, worker: Worker, resumed: list[list[Job]], missing: list[list[Job]]) -> bool:
        """Whether the server lasted."""
        has_guidance = any(ARMS[job.arm].guidance for block in missing for job in block)
        try:
            worker.warm_up(replace(missing[0][0], arm="fast" if has_guidance else PLAIN), self.stop)
            while block := resumed.pop() if resumed else self.next_block():
                for job in block:
                    self.draw(worker, job)
        except (RequestException, JobLost) as error:
            self.bar.write(f"Lost {worker.name} ({type(error).__name__}). Others take its jobs.", sys.stderr)
            return False
        return True

    def next_block(self) -> list[Job] | None:
        try:
            return self.waiting.popleft()
        except IndexError:
            return None

    def draw(self, worker: Worker, job: Job) -> None:
        result, earlier = None, self.store.get(job, "ticket")
        if earlier and earlier["server"] == worker.name:
            with suppress(JobLost, ComparisonError, HTTPError):  # forgotten, failed or cleared away: draw it anew
                result = worker.collect(job, earlier["id"], self.stop)
        if result is None:
            ticket = str(uuid.uuid4())
            self.store.put(job, "ticket", {"server": worker.name, "id": ticket})  # first, in case of a kill
            worker.queue(job, ticket)
            result = worker.collect(job, ticket, self.stop)
        self.store.finish(job, *result)
        self.drawn[worker.name] += len(job.seeds)
        self.bar.set_postfix_str(f"by server: {', '.join(map(str, self.drawn.values()))}", refresh=False)
        self.bar.update(len(job.seeds))
