"""What a comparison has done so far, kept so that a kill at any moment loses nothing finished."""

import json
import re
import sqlite3
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from .jobs import Job
from .records import ComparisonError


@dataclass(frozen=True)
class Receipt:
    server: str
    device: str
    seconds: float | None  # None if the server took the pictures from its cache
    summary: str  # what CONFORM Guidance said, if it was there


class Store:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.lock = folder, threading.Lock()
        self.database = sqlite3.connect(folder / "progress.sqlite", 0, isolation_level=None, check_same_thread=False)
        try:
            self.database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS facts (job, kind, value, PRIMARY KEY (job, kind)); COMMIT;"
            )
        except sqlite3.DatabaseError as error:
            raise ComparisonError(
                f"{folder} cannot be used ({error}). Stop the other comparison that uses it, or give another --out."
            ) from None

    def close(self) -> None:
        self.database.close()

    def get(self, job: Job, kind: str) -> Any:
        with self.lock:
            row = self.database.execute(
                "SELECT value FROM facts WHERE job = ? AND kind = ?", (job.key, kind)
            ).fetchone()
        return json.loads(row[0]) if row else None

    def put(self, job: Job, kind: str, value: Any) -> None:
        with self.lock:
            self.database.execute("REPLACE INTO facts VALUES (?, ?, ?)", (job.key, kind, json.dumps(value)))

    def path(self, job: Job, seed: int) -> Path:
        prompt = "-".join(re.findall(r"[a-z0-9]+", job.case.text.lower()))[:60]
        return self.folder / "pictures" / f"{prompt}_" / f"{seed}_{job.arm}_{job.key[:8]}.png"

    def picture(self, job: Job, seed: int) -> Image.Image:
        with Image.open(self.path(job, seed)) as picture:
            return picture.convert("RGB")

    def finish(self, job: Job, files: list[bytes], receipt: Receipt) -> None:
        """The receipt comes last, so that half-written pictures do not count."""
        with self.lock:
            self.database.execute("DELETE FROM facts WHERE job = ? AND kind != 'ticket'", (job.key,))
        for seed, content in zip(job.seeds, files, strict=True):
            self.path(job, seed).parent.mkdir(parents=True, exist_ok=True)
            self.path(job, seed).write_bytes(content)
        self.put(job, "receipt", asdict(receipt))

    def receipt(self, job: Job) -> Receipt:
        return Receipt(**self.get(job, "receipt"))

    def is_done(self, job: Job) -> bool:
        return bool(self.get(job, "receipt")) and all(self.path(job, seed).exists() for seed in job.seeds)
