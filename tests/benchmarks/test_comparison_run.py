"""benchmarks/faithfulness.py as a user runs it, on real servers."""

import json
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from benchmarks.comparison.arms import ARMS
from benchmarks.comparison.judges import JUDGES
from benchmarks.comparison.models import Checkpoint, Sampling
from benchmarks.comparison.records import ComparisonError
from benchmarks.comparison.run import Comparison, choose_cases
from benchmarks.comparison.store import Store
from harness.host import ROOT
from harness.random_checkpoint import write_sd15_checkpoint
from harness.server import running_server

COMMAND = [sys.executable, ROOT / "benchmarks" / "faithfulness.py"]
DEMO = Sampling(None, 512, cfg=3, steps=4, batch=2)


def run(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600)


@contextmanager
def started(*arguments):
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def graphs(items, steps):
    found = (item[2] for item in items)
    return [json.dumps(graph) for graph in found if graph.get("sampler", {}).get("inputs", {}).get("steps") == steps]


def finished(server, steps):
    return graphs((entry["prompt"] for entry in server.get("history").json().values()), steps)


def is_drawing(server, steps):
    return bool(graphs(server.get("queue").json()["queue_running"], steps))


def test_no_picture_is_lost_or_repeated_when_a_server_and_then_the_command_are_killed(server, tmp_path):
    out, steps = tmp_path / "résumé run", 13
    with running_server(tmp_path / "second") as doomed:
        arguments = ["--sets", "demo-tune", "--prompts", 4, "--seeds", 3, "--batch", 2, "--steps", steps]
        arguments += ["--arms", "fast", "A_Star", "--out", out, "--server", server.url + "/", doomed.url[7:]]
        with started(*arguments) as command:
            until(lambda: len(finished(doomed, steps)) > 1 and is_drawing(doomed, steps))
            by_doomed = finished(doomed, steps)
            doomed.process.kill()
            assert any(f"Lost {doomed.url}" in line for line in command.stderr)
            until(lambda: is_drawing(server, steps))
    assert len(list(out.rglob("*.png"))) < 36

    resumed = run(*arguments)
    assert resumed.returncode == 0, resumed.stderr
    assert len(list(out.rglob("*.png"))) == 4 * 3 * 3
    by_survivor = Counter(finished(server, steps))
    assert set(by_survivor.values()) == {1}
    # The last job that the killed server finished may have died with it, unfetched.
    assert not by_survivor.keys() & by_doomed[:-1]
    assert len(by_survivor.keys() | by_doomed) >= 4 * 2 * 3 - 1
    assert "a-star" in (out / "report.html").read_text(encoding="utf-8")

    again = run(*arguments)
    assert again.stdout == resumed.stdout
    assert Counter(finished(server, steps)) == by_survivor


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["kill", "kill -9"])
def test_the_commands_own_server_ends_with_it(tmp_path, stop):
    with started("--sets", "demo-tune", "--steps", 4, "--out", tmp_path) as command:
        until(lambda: any(tmp_path.rglob("*.png")) or command.poll() is not None)
        [own] = psutil.Process(command.pid).children()
        command.send_signal(stop)
        assert ("Run the same command" in command.stderr.read()) == (stop == signal.SIGTERM)
    until(lambda: has_ended(own))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def compare(server, folder, arms, sampling=DEMO, seeds=2):
    comparison = Comparison(sampling, choose_cases(["demo-tune"], 2)[0], seeds, arms, [])
    with closing(Store(folder)) as store:
        comparison.draw(store, [server.url])
        return comparison.results(store, [JUDGES["pixel"]()])


def test_each_value_belongs_to_its_own_picture(server, tmp_path):
    results = compare(server, tmp_path, ["fast"], seeds=3)
    fast, judge = results.arms["fast"], JUDGES["pixel"]()
    for row, seed in np.ndindex(2, 3):
        picture, plain = (results.picture(arm, row, seed) for arm in ("fast", "plain"))
        [verdict] = judge.score([picture], results.cases[row])
        assert {name: grid[row, seed] for name, grid in fast.scores.items()} == verdict
        assert fast.drift[row, seed] == pytest.approx(np.mean((np.int64(picture) - np.int64(plain)) ** 2) ** 0.5 / 255)
    assert len(set(fast.drift.ravel())) == 6
    assert "ConformGuidance" in results.picture("fast", 0, 0).info["prompt"]
    assert not results.arms["plain"].drift.any()
    assert fast.time_ratio == pytest.approx(fast.seconds / results.arms["plain"].seconds, nan_ok=True)


def test_a_longer_run_draws_only_what_is_new_or_was_deleted(server, tmp_path):
    sampling = Sampling(None, 512, cfg=3, steps=3, batch=2)
    compare(server, tmp_path, ["higher-cfg"], sampling)
    next(tmp_path.rglob("*.png")).unlink()
    compare(server, tmp_path, ["higher-cfg", "composable"], sampling, seeds=4)
    assert len(list(tmp_path.rglob("*.png"))) == 2 * 4 * 3
    assert len(finished(server, 3)) == 2 * 2 * 3


def test_an_arm_whose_node_a_server_lacks_is_named_with_the_remedy(server, tmp_path):
    comparison = Comparison(DEMO, choose_cases(["demo-tune"], 1)[0], 1, [], [])
    with closing(Store(tmp_path / "all")) as store:
        comparison.draw(store, [server.url])
        results = comparison.results(store, [])
    assert set(ARMS) - set(results.arms) == {"structure"}
    assert "structure_node.py" in results.notes[0]
    with pytest.raises(ComparisonError, match=r"structure arm cannot run.*structure_node\.py"):
        compare(server, tmp_path, ["structure"])


def test_an_arm_that_did_not_guide_does_not_pass_for_guided(server, tmp_path):
    [case], _ = choose_cases(["demo-tune"], 1)
    one_group = replace(case, groups=case.subjects[0].noun)
    comparison = Comparison(DEMO, [one_group], 1, ["paper"], [])
    with closing(Store(tmp_path)) as store, pytest.raises(ComparisonError, match="Not guided"):
        comparison.draw(store, [server.url])


def test_a_full_size_checkpoint_goes_from_file_to_judged_report(tmp_path):
    checkpoint, prompts = tmp_path / "my modèl.safetensors", tmp_path / "mine.txt"
    write_sd15_checkpoint(checkpoint)
    prompts.write_bytes(b"a lone tree\r\nA red CAR and a blue bench <b>\r\n")
    arguments = ["--checkpoint", checkpoint, "--sets", prompts, "--out", tmp_path, "--arms", "fast", "structure"]
    result = run(*arguments, "--size", 64, "--steps", 2, "--seeds", 1, "--judges", "questions", "detector")
    checkpoint.unlink()
    assert result.returncode == 0, result.stderr
    assert all(name in result.stdout for name in ("right answers", "VQAScore", "all detected"))
    assert len({Image.open(path).tobytes() for path in tmp_path.rglob("*.png")}) == 3
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "my modèl.safetensors" in page
    assert "were passed over: 1" in page


def stub_checkpoint(path, text_width=768):
    keys = "model.diffusion_model.middle_block.1.transformer_blocks.0.attn2.to_k.weight"
    save_file({keys: torch.zeros(1, text_width), "first_stage_model.bias": torch.zeros(1)}, path)
    return path


def test_another_file_of_the_same_name_shares_no_pictures(tmp_path):
    def job_and_size(width):
        checkpoint = Checkpoint.read(stub_checkpoint(tmp_path / "mine.safetensors", width))
        comparison = Comparison(Sampling(checkpoint, 512), choose_cases(["demo"], 1)[0], 1, [], [])
        return comparison.blocks[0][0].key, checkpoint.usual_size

    (first, small), (second, large) = job_and_size(768), job_and_size(2048)
    assert first != second
    assert (small, large) == (512, 1024)


def test_bad_input_is_named_before_anything_is_drawn(server, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(b"\xff" * 20)
    (tmp_path / "one.txt").write_text("a red car\n")
    stub = stub_checkpoint(tmp_path / "mine.safetensors")
    with closing(Store(tmp_path / "busy")):
        for arguments, message in [
            (["--checkpoint", tmp_path / "cut.safetensors"], "Download it again"),
            (["--checkpoint", stub, "--judges"], "has 0 checkpoints named mine.safetensors"),
            (["--checkpoint", stub_checkpoint(tmp_path / "flux.safetensors", 7)], "Give its --size"),
            (["--sets", tmp_path / "one.txt"], "No prompt has two subjects"),
            (["--sets", "animal-animal"], "pixel judge cannot read"),
            (["--sampler", "oiler"], "oiler"),
            (["--out", tmp_path / "busy"], "Stop the other comparison"),
        ]:
            result = run("--server", server.url, "--out", tmp_path / "out", *arguments)
            assert result.returncode == 1
            assert message in result.stderr
            assert "Traceback" not in result.stderr
    assert not list(tmp_path.rglob("*.png"))
