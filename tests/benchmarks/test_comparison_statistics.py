"""The comparison's figures, against enumeration and cases worked by hand."""

import math
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from comparison_results import CORRECT, outcome, results_of
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from markdown_it import MarkdownIt

from benchmarks.comparison.records import Measure
from benchmarks.comparison.rerolling import best_of
from benchmarks.comparison.statistics import Verdict, head_to_head, summarise
from benchmarks.comparison.tables import markdown
from benchmarks.paired import compare, holm

NAN = math.nan
GAIN = "Gain (95% interval)"


def tables_in(text):
    """As a Markdown reader sees them: per table, cells by arm and column. Text must have no markup left."""
    tables, in_row = [], False
    for token in MarkdownIt().enable(["table", "strikethrough"]).parse(text):
        if token.type == "table_open":
            tables.append([])
        elif token.type in ("tr_open", "tr_close"):
            if in_row := token.type == "tr_open":
                tables[-1].append([])
        elif token.type == "inline":
            assert {child.type for child in token.children} <= {"text"}
            if in_row:
                tables[-1][-1].append("".join(child.content for child in token.children))
    return [{row[0]: dict(zip(head, row, strict=True)) for row in rows} for head, *rows in tables]


def column(values):
    return np.array(values, float)[:, None]


def enumerated_p(changes):
    changes = [change for change in changes if change]
    sizes = [abs(change) for change in changes]
    ranks = [sum(other < size for other in sizes) + (sizes.count(size) + 1) / 2 for size in sizes]
    observed = abs(np.dot(np.sign(changes), ranks))
    return np.mean([abs(np.dot(signs, ranks)) >= observed for signs in product((-1, 1), repeat=len(ranks))])


@given(st.lists(st.tuples(st.integers(0, 10), st.integers(0, 10)), min_size=1, max_size=9))
def test_p_is_the_exact_signed_rank_test_even_where_floats_split_a_tie(tenths):
    before, after = np.transpose(tenths)
    assert compare(column(before / 10), column(after / 10)).p_value == pytest.approx(enumerated_p(after - before))


def test_p_for_more_prompts_than_are_enumerated():
    changes = [-1, 2, 3, -4, 5, 6, 7, -8, 9, 10, 11, 12, 13, 14]
    assert compare(np.zeros((14, 1)), column(changes)).p_value == pytest.approx(enumerated_p(changes))


def test_unchanged_prompts_do_not_make_four_changes_significant():
    assert compare(np.zeros((100, 1)), column([1] * 4 + [0] * 96)).p_value == 2 / 2**4


def test_the_interval_resamples_prompts_and_not_pictures():
    """The mean of 100 draws from these prompts is binomial, with its 2.5% points at 40 and 60, whatever the seeds."""
    arm = np.tile(column([0, 1] * 50), 64)
    paired = compare(np.zeros_like(arm), arm)
    assert (paired.gain, paired.low, paired.high) == pytest.approx((0.5, 0.4, 0.6), abs=0.011)


def test_a_missing_value_drops_its_pair_and_prompts_weigh_the_same():
    paired = compare([[0, 0, 1], [NAN, 1, 0], [NAN, NAN, NAN]], [[1, 1, 1], [1, 0, NAN], [1, 1, 1]])
    assert paired.gain == pytest.approx((2 / 3 - 1) / 2)
    assert (paired.fixed, paired.spoiled, paired.prompts) == (2, 1, 2)


def test_holm():
    assert holm([0.04, 0.01, 0.9, 0.03, 0.6]) == pytest.approx([0.12, 0.05, 1, 0.12, 1])


def enumerated_best(row, seed, draws):
    others = [value for index, value in enumerate(row) if index != seed and not math.isnan(value)]
    if math.isnan(row[seed]) or len(others) < draws - 1:
        return NAN
    return np.mean([max([row[seed], *chosen]) for chosen in combinations(others, draws - 1)])


@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, max_side=7),
        elements=st.sampled_from([0, 1, NAN]) | st.floats(-2, 2),
        fill=st.nothing(),
    ),
    st.integers(1, 7),
)
def test_rerolling_equals_the_mean_over_every_choice_of_other_seeds(scores, draws):
    expected = [[enumerated_best(row, seed, draws) for seed in range(len(row))] for row in scores]
    np.testing.assert_allclose(best_of(scores, draws), expected, atol=1e-12)


def test_a_fractional_number_of_draws_mixes_its_neighbours():
    # A wrong picture finds the one right seed among 3 others: 1 in 3 with one more draw, and 2 in 3 with two.
    wrong = 0.75 * 1 / 3 + 0.25 * 2 / 3
    np.testing.assert_allclose(best_of(np.array([[0.0, 1, 0, 0]]), 2.25), [[wrong, 1, wrong, wrong]])


def test_the_main_table():
    weak = Measure("clip_full", "Similarity.", weak=True)
    plain, fast = [[1, 0, 0, 0]] * 8, [[0, 1, 1, 0]] * 4 + [[1, 1, 1, 0]] * 4
    ratios = [1.5, 1.5, 90, NAN]  # a model's loading must not move the time
    arms = {
        "plain": outcome(plain, clip_full=np.full((8, 4), 0.3)),
        "fast": outcome(fast, ratio=ratios, clip_full=np.full((8, 4), 0.35)),
        "same": outcome(plain, ratio=NAN),
    }
    [table] = tables_in(markdown(results_of(arms, CORRECT, weak)))
    assert table["fast"] == {
        "Arm": "fast",
        "Mean": "62.5%",
        GAIN: "+37.5 (+28.1 to +46.9)",  # from 1 to 7 of the 8 prompts drawn gain 50 points, and the rest 25
        "p": "0.008",  # 2 / 2**8
        "Holm p": "0.016",
        "Fixed": "16",
        "Spoiled": "4",
        "Drift": "0.250",
        "Seconds": "3.00",
        "Time": "1.50x",
        "clip_full (weak)": "0.350",
    }
    same = [table["same"][name] for name in (GAIN, "p", "Time", "clip_full (weak)")]
    assert same == ["+0.0 (same for every prompt)", "1.000", "n/a", "n/a"]


def test_where_lower_is_better_a_fall_is_a_gain_and_rerolling_keeps_the_lowest():
    missing = Measure("missing", "A subject is missing.", binary=True, higher_is_better=False)
    arms = {
        "plain": outcome([[1, 1, 0]] * 6, measure=missing),
        "fast": outcome([[0, 0, 0]] * 6, measure=missing, ratio=2, guided=True),
    }
    main, rerolling = (table["fast"] for table in tables_in(markdown(results_of(arms, missing))))
    assert (main[GAIN][:5], main["Fixed"], main["Spoiled"]) == ("+66.7", "12", "0")
    assert (rerolling["Best of those"], rerolling[GAIN][:5]) == ("33.3%", "+33.3")


def test_rerolling_gives_no_number_without_the_seeds_or_the_time():
    ratios = {"quicker": 0.8, "just": 2.001, "slow": 2.3, "untimed": NAN}
    arms = {name: outcome([[1, 1]] * 6, ratio=ratio, guided=True) for name, ratio in ratios.items()}
    _, table = tables_in(markdown(results_of({"plain": outcome([[1, 0]] * 6), **arms})))
    assert {arm: (row["Best of those"], row[GAIN][:5]) for arm, row in table.items()} == {
        "quicker": ("50.0%", "+50.0"),
        "just": ("100.0%", "+0.0 "),
        "slow": ("needs 3 seeds", ""),
        "untimed": ("not timed", ""),
    }


@pytest.mark.parametrize("prompts", [1, 2, 5])
def test_few_prompts_give_no_interval_and_no_verdict_however_many_seeds(prompts):
    fast = np.ones((prompts, 64))
    fast[0, 0] = 0
    results = results_of({"plain": outcome(np.zeros_like(fast)), "fast": outcome(fast)})
    [table] = tables_in(markdown(results))
    assert table["fast"][GAIN].endswith("(too few prompts)") and table["fast"]["p"] == "n/a"
    assert summarise(results).gains["fast"].verdict is Verdict.UNCLEAR


def test_a_verdict_allows_for_the_number_of_arms():
    arms = {"plain": outcome(np.zeros((6, 1))), "fast": outcome(np.ones((6, 1)))}  # p is 1 in 32
    assert summarise(results_of(arms)).gains["fast"].verdict is Verdict.BETTER
    assert summarise(results_of(arms | {"other": arms["plain"]})).gains["fast"].verdict is Verdict.UNCLEAR


def test_a_significant_p_is_no_verdict_where_the_interval_holds_zero():
    arms = {"plain": outcome(np.zeros((20, 1))), "fast": outcome(column([0.1] * 18 + [-1] * 2))}
    gain = summarise(results_of(arms)).gains["fast"]
    assert gain.holm_p < 0.05 and gain.verdict is Verdict.UNCLEAR


def test_head_to_head():
    rows = {"plain": [0, 0, 0, 0], "paper": [1, 1, 1, 0], "ablated": [0, 1, 0, 1]}
    results = results_of({arm: outcome([row] * 8) for arm, row in rows.items()})
    _, table = tables_in(markdown(results))
    assert {arm: (row[GAIN][:5], row["Fixed"], row["Spoiled"]) for arm, row in table.items()} == {
        "plain": ("-75.0", "0", "24"),
        "ablated": ("-25.0", "8", "16"),
    }
    pairs = head_to_head(results, CORRECT)
    wins = {pair for pair, gain in pairs.items() if gain.verdict is Verdict.BETTER}
    assert wins == {("paper", "plain"), ("ablated", "plain"), ("paper", "ablated")}
    assert pairs["ablated", "paper"].holm_p == 3 * 2 / 2**8


def test_a_measure_that_applies_to_no_prompt_is_not_the_headline():
    arms = {"plain": outcome([[0], [NAN]]), "fast": outcome([[1], [NAN]])}
    text = markdown(results_of(arms, Measure("count", "The number is right."), CORRECT))
    assert text.startswith("Score on correct: 1 of 2 prompts") and "No prompt has a value for count." in text


def test_without_a_judge_the_table_has_the_cost_alone():
    results = results_of({"plain": outcome([[0]]), "paper": outcome([[1]], ratio=3, guided=True)})
    [table] = tables_in(markdown(replace(results, measures=())))
    assert table["paper"] == {"Arm": "paper", "Drift": "0.250", "Seconds": "6.00", "Time": "3.00x"}


@pytest.mark.parametrize("name", ["a|b\\|c", "<img src=x> &amp;", "$x$ *é* _🦊_ `a` ~~b~~", "[a](b)", "a\n\n# b"])
def test_names_stay_text_in_markdown(name):
    measure = replace(CORRECT, name=name)
    arms = {"plain": outcome([[0]], measure=measure), name: outcome([[1]], measure=measure)}
    [table] = tables_in(markdown(results_of(arms, measure)))
    assert table[" ".join(name.split())]["Mean"] == "100.0%"
