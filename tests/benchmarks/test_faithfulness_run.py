"""The benchmark's command, on real servers."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
import torch
from filelock import FileLock
from PIL import Image
from safetensors.torch import save_file
from small_model_files import separate_loaders, write_small_models

from benchmarks.faithfulness import drawing, jobs
from benchmarks.faithfulness.command import main
from benchmarks.faithfulness.models import checkpoint_model
from benchmarks.faithfulness.prompts import load_cases
from benchmarks.faithfulness.records import BenchmarkError
from benchmarks.faithfulness.servers import Worker
from demo.judge import judge
from harness.checkpoints import TEXT_KEYS
from harness.host import ROOT
from harness.workflows import EXAMPLES, load_prompt


@pytest.fixture
def run(server, tmp_path):
    """Runs the demo's workflow, unless the arguments name another model."""
    (demo := tmp_path / "démo api.json").write_text(
        json.dumps(load_prompt(EXAMPLES / "demo.json", server)), "utf-8-sig"
    )

    def run(text, *more):
        model = [] if {"--workflow", "--checkpoint"} & set(more) else ["--workflow", demo]
        common = "--server", server.url[7:] + "/", "--out", tmp_path / "out", "--split", "tune", "--prompts", 1
        return main(list(map(str, [*model, *common, "--sets", "two-caps", *text.split(), *more])))

    return run


@pytest.fixture
def drawn(monkeypatch):
    """Gains the arm and seeds of each job sent to a server."""
    sent, draw = [], Worker.draw
    monkeypatch.setattr(
        Worker, "draw", lambda self, job, *args: sent.append((job.arm.name, *job.missing())) or draw(self, job, *args)
    )
    return sent


def test_the_demos_workflow_is_drawn_and_each_value_belongs_to_its_picture(run, tmp_path, capsys):
    results = run("--seeds 3 --batch 2 --arms fast higher-cfg fast:strength=0 --report")
    request, plain = load_cases("two-caps", "tune")[0].request, results.by_arm["plain"]
    for (_, prompt, seed), row in results.scores.iterrows():
        picture, twin = (
            np.asarray(Image.open(file), np.float32) / 255 for file in (row.file, plain.file[prompt, seed])
        )
        assert (row.success, row.exact, row.malformed, row["in place"]) == judge(picture, request)
        assert row.drift == pytest.approx(np.mean((picture - twin) ** 2) ** 0.5, abs=1e-5)
    assert len({Image.open(file).tobytes() for file in plain.file}) == 3
    fast, off = results.by_arm["fast"], results.by_arm["fast:strength=0"]
    assert fast.guided.all() and fast.drift.any() and fast.time.notna().any()
    assert not off.guided.any() and not off.drift.any()
    assert "fast:strength=0, 3 pictures: Not guided" in capsys.readouterr().out
    assert "higher_cfg" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_a_rerun_draws_only_what_is_new_damaged_or_changed_by_the_pack(run, drawn, tmp_path, monkeypatch):
    def redrawn(arguments):
        drawn.clear()
        return run(f"--steps 4 --arms fast {arguments}").scores, sorted(drawn)

    redrawn("--seeds 1")
    grown, sent = redrawn("--seeds 3")
    assert sent == [("fast", 1, 2), ("plain", 1, 2)]

    file = grown.file["plain"].iloc[2]
    before = Image.open(file).tobytes()
    os.truncate(file, 0)
    assert redrawn("--seeds 3")[1] == [("plain", 2)]
    assert Image.open(file).tobytes() == before  # though it was drawn in another batch

    for changed, arms in ("conform_core/guide.py", ["fast"]), ("demo/sprites.py", ["fast", "plain"]):
        for folder in "conform_core", "nodes", "demo":
            shutil.copytree(ROOT / folder, tmp_path / "pack" / folder, dirs_exist_ok=True)
        (tmp_path / "pack" / changed).write_text("# updated")
        monkeypatch.setattr(jobs.version_of.__wrapped__, "__kwdefaults__", {"root": tmp_path / "pack"})
        jobs.version_of.cache_clear()
        assert [arm for arm, *_ in redrawn("--seeds 1")[1]] == arms
    jobs.version_of.cache_clear()


def test_the_others_take_the_jobs_of_a_server_that_stops_answering(run, server, monkeypatch, capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        lost = Worker(server.url, "the second")
        lost.client.url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setattr(drawing, "reachable", lambda urls: [lost, Worker(server.url)])
        assert len(run("--steps 1 --seeds 4 --batch 2 --arms higher_cfg").scores) == 8
    assert "Lost the second" in capsys.readouterr().err


@pytest.mark.slow
def test_a_full_depth_transformer_with_separate_loaders_and_a_checkpoint(run, server, tmp_path):
    files = write_small_models(server.base / "models")
    (workflow := tmp_path / "flux.json").write_text(json.dumps(separate_loaders()))
    try:
        separate = run("--sets position --seeds 1 --arms fast --judges detector", "--workflow", workflow)
        whole = run(
            "--sets count --seeds 1 --arms fast --size 64 --steps 4 --cfg 2 --scheduler simple --judges",
            "--checkpoint",
            files[-1],
        )
    finally:
        for file in files:
            file.unlink()
    assert separate.measured[0].name == "positions right"
    for results in separate, whole:
        assert results.by_arm["fast"].guided.all() and results.by_arm["fast"].drift.all()


@pytest.mark.slow
def test_the_command_draws_a_toy_on_its_own_server_which_ends_with_a_kill(tmp_path):
    def until(condition):
        deadline = time.monotonic() + 600
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.1)

    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    command = [
        sys.executable,
        ROOT / "benchmarks" / "faithfulness",
        "--split",
        "tune",
        "--batch",
        "2",
        "--seeds",
        "2",
        "--prompts",
        "20",
    ]
    with subprocess.Popen([*command, "--arms", "random", "--out", tmp_path]) as process:
        try:
            until(lambda: any(tmp_path.rglob("random_*/facts.json")) or process.poll() is not None)
            children = psutil.Process(process.pid).children()  # Python adds a resource tracker
            [own] = (child for child in children if "--listen" in child.cmdline())
        finally:
            process.kill()
    until(lambda: not is_running(own))
    assert Image.open(next(tmp_path.rglob("random_*/0.png"))).size == (64, 64)


def stub_checkpoint(path, text_width=768):
    save_file({TEXT_KEYS: torch.zeros(1, text_width), "first_stage_model.bias": torch.zeros(1)}, path)
    return path


def test_a_checkpoint_is_drawn_at_its_own_size_and_known_by_its_content(tmp_path):
    small, large = (checkpoint_model(stub_checkpoint(tmp_path / "mine.safetensors", n), {}) for n in (768, 2048))
    assert small.version != large.version
    assert [model.workflow.inputs("empty")["width"] for model in (small, large)] == [512, 1024]


def test_bad_input_is_named_before_anything_is_drawn(run, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(b"\xff" * 20)
    (tmp_path / "one.txt").write_text("a red car\n")
    for arguments, message in [
        (["--checkpoint", tmp_path / "cut.safetensors"], "Download it again"),
        (
            ["--checkpoint", stub_checkpoint(tmp_path / "mine.safetensors"), "--judges"],
            "mine.safetensors.*For ckpt_name",
        ),
        (["--checkpoint", stub_checkpoint(tmp_path / "flux.safetensors", 7)], "Give its --size"),
        (["--sets", tmp_path / "one.txt"], 'No prompt can be guided.\n.*"a red car"'),
        (["--sets", "animal-animal"], "toy judge reads only"),
        (["--sampler", "eular"], "it offers: euler"),
        (["--arms", "fats"], "Choose from plain, fast"),
        (["--arms", "fast:strenght=2"], "has no strenght. Its inputs are model, mode, strength"),
        (["--arms", "random"], "Copy the files of"),
        (["--time", "paper=2"], "not among the --arms"),
    ]:
        with pytest.raises((BenchmarkError, OSError), match=message):
            run("", *arguments)
    with FileLock(tmp_path / "out" / "lock"), pytest.raises(BenchmarkError, match="Another run is using"):
        run("")
    assert not list(tmp_path.rglob("*.png"))
