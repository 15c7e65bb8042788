"""The outcome tells what the traces show."""

import json

import pytest
import torch

from conform_core.report import STRENGTH_ZERO, Report
from conform_core.scene import Scene, plain_scene
from conform_core.trace import Trace


def trace_of(*updates, steered=(), note=""):
    """Each update is "moved", "skipped" or "still"."""
    trace = Trace(Scene(plain_scene([[0], [1]]).subjects, note), steered_steps=set(steered))
    for update in updates:
        trace.losses.append(torch.ones(1))
        trace.moved.append(torch.tensor([update == "moved"]))
        trace.skipped.append(torch.tensor([update == "skipped"]))
    return trace


@pytest.mark.parametrize(
    ("trace", "status", "code"),
    [
        (trace_of("still", "moved"), "guided", None),
        (trace_of(steered=[0, 1]), "guided", None),
        (trace_of("skipped", "skipped"), "not_guided", "not_finite"),
        (trace_of("still"), "not_guided", "no_effect"),
        (trace_of(), "not_guided", "not_due"),
    ],
)
def test_guided_needs_a_changed_picture(trace, status, code):
    outcome = json.loads(json.dumps(Report("fast", 8, [trace], finished=True).outcome().as_json()))
    assert (outcome["status"], outcome["reason"] and outcome["reason"]["code"]) == (status, code)
    assert outcome["summary"].startswith("Guided") == bool(outcome["subjects"]) == (status == "guided")


def test_steering_alone_has_steps_and_no_updates():
    report = Report("keep_layout", 8, [trace_of(steered=[0, 1, 2])], finished=True, reason=STRENGTH_ZERO)
    assert report.summary() == "Guided group 1 / group 2: keep_layout mode, 3 steered steps."


def test_a_note_is_told_once():
    report = Report("fast", 8, [trace_of("moved", note="Left out: sky.")] * 2, finished=True, notes=["Left out: sky."])
    assert report.summary().count("Left out: sky.") == 1
