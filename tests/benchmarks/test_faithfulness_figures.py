"""The benchmark's figures, against enumeration and cases worked by hand."""

import math
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from faithfulness_results import CORRECT, results_of, series
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.faithfulness.judges.toy import ToyJudge
from benchmarks.faithfulness.paired import best_of, compare, fewest_prompts
from benchmarks.faithfulness.records import Measure
from benchmarks.faithfulness.report.answer import answer
from benchmarks.faithfulness.tables import by_set, duel_rows, gains_rows, markdown, other_rows

NAN = math.nan
GAIN = "Gain (95% interval)"


def column(values):
    return series(np.array(values)[:, None])


def enumerated_p(changes):
    changes = [change for change in changes if change]
    sizes = [abs(change) for change in changes]
    ranks = [sum(other < size for other in sizes) + (sizes.count(size) + 1) / 2 for size in sizes]
    observed = abs(np.dot(np.sign(changes), ranks))
    return np.mean([abs(np.dot(signs, ranks)) >= observed for signs in product((-1, 1), repeat=len(ranks))])


@given(st.lists(st.tuples(st.integers(0, 10), st.integers(0, 10)), min_size=1, max_size=9))
def test_p_is_the_exact_signed_rank_test_even_where_floats_split_a_tie(tenths):
    before, after = np.transpose(tenths)
    assert compare(column(before / 10), column(after / 10)).p == pytest.approx(enumerated_p(after - before))


def test_p_for_more_prompts_than_are_enumerated():
    changes = [-1, 2, 3, -4, 5, 6, 7, -8, 9, 10, 11, 12, 13, 14]
    assert compare(column([0] * 14), column(changes)).p == pytest.approx(enumerated_p(changes))


def test_unchanged_prompts_do_not_make_four_changes_significant():
    assert compare(column([0] * 100), column([1] * 4 + [0] * 96)).p == 2 / 2**4


def test_the_interval_counts_prompts_and_not_pictures():
    """100 prompts at 0 or 1 have a standard error of 0.05025, and t is 1.984, whatever the seeds."""
    arm = series([[0] * 64, [1] * 64] * 50)
    gain = compare(0 * arm, arm)
    assert (gain.mean, gain.low, gain.high) == pytest.approx((0.5, 0.4003, 0.5997), abs=1e-4)


def test_a_missing_value_drops_its_pair_and_prompts_weigh_the_same():
    gain = compare(series([[0, 0, 1], [NAN, 1, 0], [NAN] * 3]), series([[1, 1, 1], [1, 0, NAN], [1, 1, 1]]))
    assert (gain.mean, gain.fixed, gain.spoiled) == pytest.approx(((2 / 3 - 1) / 2, 2, 1))


@given(st.lists(st.sampled_from([0, 1]) | st.floats(-2, 2), min_size=1, max_size=7), st.integers(1, 7))
def test_rerolling_equals_the_mean_over_every_choice_of_other_seeds(row, draws):
    def best(seed):
        choices = combinations(row[:seed] + row[seed + 1 :], draws - 1)
        return np.mean([max([row[seed], *chosen]) for chosen in choices] or [NAN])

    np.testing.assert_allclose(best_of(series([row]), draws), list(map(best, range(len(row)))), atol=1e-12)


def test_a_fractional_number_of_draws_mixes_its_neighbours_within_a_prompt():
    # A wrong picture finds the one right seed among 3 others: 1 in 3 with one more draw, and 2 in 3 with two.
    wrong = 0.75 * 1 / 3 + 0.25 * 2 / 3
    np.testing.assert_allclose(best_of(series([[0, 1, 0, 0], [0] * 4]), 2.25), [wrong, 1, wrong, wrong, 0, 0, 0, 0])


def test_the_tables_of_a_toy():
    success, exact, _, in_place = ToyJudge.measures
    plain = [[[1, 0, 0, 0]] * 8, [[0] * 4] * 8, [[1, 1, 0, 1]] * 8]
    fast = [[[0, 1, 1, 0]] * 4 + [[1, 1, 1, 0]] * 4, [[0, 1, 0, 0]] * 8, [[1] * 4] * 8]
    results = results_of({"plain": plain, "fast": fast, "random": plain}, (success, exact, in_place))
    assert gains_rows(results)[1] == {
        "Arm": "fast",
        "success": "62.5%",
        GAIN: "+37.5 (+26.3 to +48.7)",
        "Holm p": "0.016",  # 2 / 2**8, for two arms
        "Verdict": "better",
        "Fixed": "16",
        "Spoiled": "4",
        "Failures gone, net": "50.0% of 24",
        "Right ones spoiled": "50.0% of 8",
        "Miscoloured mended": "50.0% of 16",
    }
    assert (other_rows(results)[1]["exact"], other_rows(results)[1]["Time"]) == ("25.0%, +25.0", "1.25x")
    duels = [(row["Against"], row["Which scores"], row[GAIN][:5]) for row in duel_rows(results)]
    assert duels == [("random", "25.0%", "+37.5"), ("re-rolling, 1.25 draws", "31.2%", "+31.2")]


@pytest.mark.parametrize(
    ("time", "stated", "scores"),
    [
        (0.8, {}, ["50.0%"]),
        (2.001, {}, ["100.0%"]),
        (2.3, {}, ["needs more seeds"]),
        (NAN, {}, []),
        (9, {"fast": 1.5}, ["75.0%"]),
    ],
)
def test_rerolling_gives_no_number_without_the_seeds_or_the_time(time, stated, scores):
    results = replace(results_of({"plain": [[1, 0]] * 6, "fast": [[1, 1]] * 6}, time=time), stated_times=stated)
    assert [row["Which scores"] for row in duel_rows(results)] == scores


@pytest.mark.parametrize("arms", [1, 2, 11])
def test_the_advised_number_of_prompts_is_just_enough(arms):
    def heading(prompts):
        grids = {"plain": [[0]] * prompts} | {f"fast:strength={arm}": [[1]] * prompts for arm in range(arms)}
        results = results_of(grids)
        return answer(results)[0], {gain.verdict for gain in results.gains.values()}

    needed = fewest_prompts(arms)
    (too_few, unclear), (enough, better) = heading(needed - 1), heading(needed)
    assert f"need at least {needed}," in too_few and unclear == {"unclear"}
    assert "helped" in enough and better == {"better"}


def test_an_unclear_verdict_beside_an_interval_clear_of_zero_is_explained():
    heading, [fast, paper, _] = answer(
        results_of({"plain": [[0]] * 8, "fast": [[1]] * 5 + [[0]] * 3, "paper": [[0]] * 8})
    )
    assert heading == "In this run, fast made no clear difference; paper made no clear difference."
    assert "+62.5 (+19.2 to" in fast and "leaves out zero, but" in fast and "leaves out zero" not in paper


def test_a_significant_p_is_no_verdict_where_the_interval_holds_zero():
    gain = compare(column([0] * 20), column([0.1] * 18 + [-1] * 2))
    assert gain.p < 0.05 and gain.verdict == "unclear"


def test_each_set_is_headed_by_the_measure_that_it_asks_for():
    counts = Measure("counts right", "", decides=True)
    grids = [[[1], [1]], [[NAN], [0]]]
    results = replace(results_of({"plain": grids}, (CORRECT, counts)), sets={"a": ["prompt 0"], "b": ["prompt 1"]})
    assert [part.measured for part in (results, *by_set(results).values())] == [
        [CORRECT, counts],
        [CORRECT],
        [counts, CORRECT],
    ]


def test_without_a_judge_the_cost_is_still_told():
    text = markdown(results_of({"plain": [[0]], "paper": [[1]]}, measures=(), time=3))
    assert "3.00x" in text and "Gain" not in text
