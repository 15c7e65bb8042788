import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conform_core.modes import auto_mode
from conform_core.schedule import Boosts, affordable, fast_update_count, formed, plan, watch
from conform_core.settings import Calibration, Settings

PAPER_RUN = [0, *(1 - t / 999 for t in range(961, 0, -20)), 1]
modes = st.sampled_from(["paper", "fast"])


def even(steps):
    return np.linspace(0, 1, steps + 1).tolist()


def test_the_papers_run_gets_the_papers_schedule():
    steps = plan(PAPER_RUN, Settings(), Calibration())
    assert [(s.index, s.updates) for s in steps] == [(i, 21 if i % 10 == 0 else 1) for i in range(25)]
    assert [s.size for s in steps] == pytest.approx([20 * math.sqrt(1 - 0.5 * i / 49) for i in range(25)])


@given(st.integers(1, 300), modes, st.floats(0.01, 1), st.sampled_from([1, 2]))
def test_a_whole_run_is_updated_and_only_in_the_window(count, mode, window, passes):
    steps = plan(even(count), Settings(mode, window=window), Calibration(), passes)
    assert steps
    assert all(step.updates > 0 and step.index / count <= window for step in steps)


@given(st.integers(1, 100), modes, st.floats(0.5, 0.99))
def test_a_low_denoise_pass_is_left_alone(count, mode, start):
    assert plan(np.linspace(start, 1, count + 1).tolist(), Settings(mode), Calibration()) == []


@given(st.integers(3, 100), modes, st.data())
def test_splitting_a_run_changes_no_update(count, mode, data):
    cut = data.draw(st.integers(1, count - 1))
    first, second, whole = (
        plan(part, Settings(mode), Calibration()) for part in (even(count)[: cut + 1], even(count)[cut:], even(count))
    )
    joined = [(s.index, s.updates, s.size) for s in first] + [(s.index + cut, s.updates, s.size) for s in second]
    assert joined == [(s.index, s.updates, s.size) for s in whole]


@pytest.mark.parametrize(("count", "passes", "allowed"), [(50, 2, 0.15), (20, 2, 0.3), (20, 1, 0.3), (8, 1, 0.4)])
@given(cost=st.floats(0.2, 3), moves=st.booleans())
def test_fast_mode_keeps_to_its_time_and_to_published_step_sizes(count, passes, allowed, cost, moves):
    steps = plan(even(count), Settings("fast"), Calibration(fast_cost=cost), passes, moves)
    assert 0 < sum(step.updates for step in steps) * cost <= allowed * count * passes
    assert all(step.size <= 0.02 for step in steps)
    assert 0.0199 < sum(step.size * step.updates for step in steps) < 0.0541


@given(st.lists(st.floats(1e-12, 0.999), max_size=20, unique=True))
def test_uneven_steps_do_not_stretch_fast_modes_time(between):
    steps = plan([0, *sorted(between), 1], Settings("fast"), Calibration())
    assert 0 < sum(step.updates for step in steps) <= fast_update_count(len(between) + 1, 2, Calibration.fast_cost)


@pytest.mark.parametrize("progress", [[0, 1e-12], [1 - 1e-12, 1]])
def test_a_run_of_one_sliver_is_planned_at_once_and_gets_no_update(progress):
    assert plan(progress, Settings("fast"), Calibration()) == []


@given(st.integers(2, 100), st.sampled_from([1, 2]))
def test_fast_mode_makes_no_update_at_pure_noise(count, passes):
    assert plan(even(count), Settings("fast"), Calibration(), passes)[0].index > 0


@given(st.integers(2, 100), st.sampled_from(["fast", "keep_layout"]))
def test_steering_starts_after_attention_has_been_read_and_lasts_to_the_end(count, mode):
    steps = plan(even(count), Settings(mode), Calibration())
    watched = watch(even(count), Settings(mode), steps)
    assert bool(steps) == (mode == "fast")
    assert min(watched.described) - 1 in watched.read
    assert max(watched.described) == count - 1
    assert len(watched.read) <= 3


@given(st.integers(2, 100))
def test_fast_mode_alone_arranges_from_the_first_step_until_only_detail_is_left(count):
    arranged = watch(even(count), Settings("fast"), []).arranged
    assert arranged == set(range(len(arranged)))
    assert abs(len(arranged) - 0.75 * count) <= 1
    assert not watch(even(count), Settings("keep_layout"), []).arranged


def test_fast_mode_acts_at_the_same_noise_ratio_on_a_flow_and_on_stable_diffusion():
    flow = [math.inf, *(3 * (8 - i) / i for i in range(1, 9))]
    stable_diffusion = [14.6, 7.5, 4.1, 2.5, 1.6, 1.1, 0.7, 0.4, 0]
    for ratios, updated, first_steered in ((flow, 5, 3), (stable_diffusion, 4.1, 2.5)):
        [step] = plan(even(8), Settings("fast"), Calibration(), noise_ratios=ratios)
        assert ratios[step.index] == updated
        assert ratios[min(watch(formed(even(8), ratios), Settings("fast"), [step]).described)] == first_steered


def test_a_subject_is_moved_from_stable_diffusions_first_step_but_not_from_a_flows_pure_noise():
    flow = [math.inf, *(3 * (8 - i) / i for i in range(1, 9))]
    stable_diffusion = [14.6, 7.5, 4.1, 2.5, 1.6, 1.1, 0.7, 0.4, 0]
    for ratios, updated in ((flow, [9, 5]), (stable_diffusion, [14.6, 7.5])):
        steps = plan(even(8), Settings("fast"), Calibration(), moves=True, noise_ratios=ratios)
        assert [ratios[step.index] for step in steps] == updated
        first_after_a_step = next(step.index for step in steps if step.index)
        assert first_after_a_step - 1 in watch(formed(even(8), ratios), Settings("fast"), steps).read


@given(st.integers(8, 100), st.sampled_from([1, 2]), st.data())
def test_splitting_a_run_never_boosts_it_twice(count, passes, data):
    cut, fast = data.draw(st.integers(1, count - 1)), Settings("fast")
    first, second, whole = (
        watch(part, fast, [], affordable(Boosts(True, True), part, fast, passes)).boosted
        for part in (even(count)[: cut + 1], even(count)[cut:], even(count))
    )
    assert len(whole) == 1 + (count * passes >= 16)
    assert 0 in first
    assert first | {i + cut for i in second} <= whole


@pytest.mark.parametrize(("count", "passes", "allowed"), [(50, 2, 0.15), (20, 2, 0.3), (20, 1, 0.3), (8, 2, 0.3)])
def test_boosts_take_their_time_from_the_updates(count, passes, allowed):
    steps = plan(even(count), Settings("fast"), Calibration(), passes, True, boosts=Boosts(True, True))
    assert sum(step.updates for step in steps) * Calibration.fast_cost + 2 <= allowed * count * passes


@pytest.mark.parametrize("mode", ["paper", "keep_layout"])
def test_only_fast_mode_boosts(mode):
    assert not any(affordable(Boosts(True, True), even(50), Settings(mode), 2))


def test_paper_mode_leaves_ordinary_steps_alone():
    watched = watch(PAPER_RUN, Settings(), plan(PAPER_RUN, Settings(), Calibration()))
    assert not watched.read | watched.described | watched.arranged


@pytest.mark.parametrize(("numbers", "rms"), [(1024, 0.08), (16_384, 0.02), (65_536, 0.02), (262_144, 0.02)])
def test_one_rule_gives_the_step_for_every_latent_size(numbers, rms):
    assert Calibration().for_latent(numbers).fast_limit == pytest.approx(rms)


def test_auto_is_the_papers_method_only_on_its_models_at_ordinary_step_counts():
    assert [auto_mode(*case) for case in [(True, 20), (True, 8), (False, 50)]] == ["paper", "fast", "fast"]
