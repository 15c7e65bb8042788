"""The comparison's report, opened from a file in Chromium."""

import base64
import io
import json
import math
import os
import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from comparison_results import CORRECT, outcome, results_of
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from scipy.optimize import minimize
from scipy.special import log_expit

from benchmarks.comparison.records import Case, Measure
from benchmarks.comparison.report import write_report
from benchmarks.comparison.report.answer import answer
from benchmarks.comparison.report.gallery import choose_scenes
from benchmarks.comparison.statistics import summarise
from harness.browser import chromium_path

HOSTILE = "</script><img src=x onerror=alert(1)><!-- {{ 7*7 }} | $\\no$ \"é' 🦊 &amp;"
ARMS = "plain", "fast", "paper"


def three_arms():
    """Plain is right on the first seed, fast on 2 or 3 of the 3, and paper on none."""
    return results_of(
        {
            "plain": outcome([[1, 0, 0]] * 8),
            "fast": outcome([[1, 1, 0]] * 4 + [[1, 1, 1]] * 4, ratio=1.25, guided=True),
            "paper": outcome([[0, 0, 0]] * 8, ratio=3, guided=True),
        }
    )


@pytest.fixture(scope="module")
def browser():
    if not chromium_path() and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH. Install it, or set CHROMIUM to its path, to test the report.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens results, or a written report, in a new tab. Any error, dialog or request beyond the file fails the test."""
    context, faults, opened = browser.new_context(offline=True), [], []
    context.on("request", lambda request: request.url in opened or faults.append(request.url))
    context.on("console", lambda message: faults.append(message.text))
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))

    def visit(source):
        if not isinstance(path := source, os.PathLike):
            write_report(source, path := tmp_path / f"{len(opened)}.html")
        opened.append(path.as_uri())
        tab = context.new_page()
        tab.goto(f"{path.as_uri()}#vote")
        return tab

    yield visit
    context.close()
    assert faults == []


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    write_report(three_arms(), path := tmp_path_factory.mktemp("report") / "report.html")
    return path


def decoded(uri):
    return Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))


def pictures(tab, selector):
    """Each as (arm, prompt, seed), read from its pixels."""
    uris = tab.locator(f"{selector} img").evaluate_all("all => all.map(image => image.src)")
    return [(ARMS[arm], prompt, seed) for arm, prompt, seed in (decoded(uri).getpixel((0, 0)) for uri in uris)]


def rows(tab, selector):
    return tab.locator(f"{selector} tbody tr").evaluate_all("all => all.map(r => [...r.cells].map(c => c.textContent))")


def test_the_answer_gives_the_effect_and_the_cost():
    said = answer(summarise(three_arms()))
    assert said.heading == "In this run, fast helped; paper did harm."
    assert said.arms["fast"] == [
        "It scored 83.3%, against 33.3% for plain.",
        "The gain is +50.0 points (likely range +37.5 to +62.5).",
        "It fixed 12 pictures and spoiled 0.",
        "A picture took 1.25 times as long.",
        "It beat re-rolling for that time and keeping the best.",
    ]
    assert said.arms["paper"][-1].startswith("It lost to re-rolling")


@pytest.mark.parametrize(
    ("fast", "measures", "heading"),
    [
        ([[1]] * 5, (CORRECT,), "This run has too few prompts to tell."),
        ([[1]] * 5 + [[0]] * 3, (CORRECT,), "This run cannot tell whether fast helps."),
        ([[1]] * 8, (replace(CORRECT, weak=True),), "By a weak measure, fast helped."),
        ([[1]] * 8, (replace(CORRECT, higher_is_better=False),), "In this run, fast did harm."),
        ([[1]] * 8, (), "No judge compared these pictures, so this run shows only the cost."),
    ],
)
def test_the_answer_claims_no_more_than_the_figures(fast, measures, heading):
    results = results_of({"plain": outcome(np.zeros_like(fast)), "fast": outcome(fast)})
    assert answer(summarise(replace(results, measures=measures))).heading == heading


def test_the_matrix_the_prompt_sets_and_a_weak_measure(visit):
    results = three_arms()
    cases = tuple(Case(case.text, (), "hard" if row < 4 else "easy") for row, case in enumerate(results.cases))
    arms = {name: replace(arm, scores=arm.scores | {"clip": arm.drift}) for name, arm in results.arms.items()}
    tab = visit(replace(results, cases=cases, arms=arms, measures=(CORRECT, Measure("clip", "Alike.", weak=True))))
    assert rows(tab, ".table:has-text('Every pair')") == [
        ["plain", "", "▼ -50.0", "▲ +33.3"],
        ["fast", "▲ +50.0", "", "▲ +83.3"],
        ["paper", "▼ -33.3", "▼ -83.3", ""],
    ]
    assert [rows(tab, f"details:has(summary:text('{name}'))")[1][1] for name in ("hard", "easy")] == ["66.7%", "100.0%"]
    expect(tab.locator("details:has(summary:text('clip (weak)'))")).to_contain_text("43% of model pairs")
    expect(tab.locator(".plots svg")).to_have_count(2)


def test_sheets_show_each_picture_enlarged_and_crisp_with_its_own_verdict(visit, report):
    tab, results = visit(report), three_arms()
    shown = pictures(tab, "#sheets")
    captions = [f"{arm} correct: {'yes' if results.arms[arm].scores['correct'][p, s] else 'no'}" for arm, p, s in shown]
    assert len(shown) == 8 * 3
    expect(tab.locator("#sheets figcaption")).to_have_text(captions)
    expect(tab.locator("#sheets .prompt")).to_have_text([f"prompt {prompt}" for _, prompt, _ in shown[::3]])
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    for image in tab.locator("#sheets img").first, tab.locator("#pair img").first:
        expect(image).to_have_css("image-rendering", "pixelated")
        assert image.bounding_box()["width"] > 90


def test_users_text_stays_text(visit):
    measure = replace(CORRECT, name=HOSTILE, meaning=HOSTILE)
    arm = replace(outcome([[0, 1], [1, 1]], measure=measure, guided=True), meaning=HOSTILE)
    short = "</svg><img src=x> $\\n$🦊"
    results = results_of({"plain": arm, HOSTILE: arm, short: arm}, measure)
    cases = Case(HOSTILE, (), HOSTILE), Case(HOSTILE, (), "caf\udce9.txt")
    tab = visit(replace(results, title=HOSTILE, facts={HOSTILE: HOSTILE}, notes=(HOSTILE,), cases=cases))
    for _ in range(6):
        tab.keyboard.press("t")
    tab.click("#reveal")
    assert tab.title() == HOSTILE
    for selector in "h1", "#run dt", "#run dd", "#run li", "#prompt", ".sheet .prompt", "#answer dt", "summary":
        expect(tab.locator(selector).first).to_have_text(HOSTILE)
    assert {row[0] for row in rows(tab, "#elo")} == {"plain", HOSTILE, short}
    assert tab.locator("svg text").all_text_contents().count(short) == 2
    expect(tab.locator("img:not([src^='data:'])")).to_have_count(0)


@pytest.mark.parametrize("measures", [(CORRECT,), ()], ids=["judged", "unjudged"])
def test_one_untimed_picture_an_arm_gives_a_sound_report(visit, measures):
    results = results_of({"plain": outcome([[0]]), "fast": outcome([[1]], ratio=math.nan, guided=True)})
    tab = visit(replace(results, measures=measures))
    assert pictures(tab, "body") == [("plain", 0, 0), ("fast", 0, 0)]
    text = tab.inner_text("body")
    assert "It was not timed" in text and "A vote needs" in text
    assert not re.search(r"\b(nan|inf|None|helped|likely)\b", text)


def test_the_vote_is_blind_and_offers_every_pair_once(visit, report):
    tab, ballots, markups = visit(report), [], set()
    for _ in range(16 * 3):
        left, right = pictures(tab, "#pair")
        assert left[1:] == right[1:] and tab.inner_text("#prompt") == f"prompt {left[1]}"
        ballots.append((left[0], right[0], left[1:]))
        markups.add(re.sub(r'src="[^"]*"|prompt \d', "", tab.inner_html("#ballot")))
        tab.keyboard.press("t")
    assert len(markups) == 1 and not re.search("|".join(ARMS), markups.pop() + tab.inner_text("#vote"))
    scenes = {scene for *_, scene in ballots}
    assert scenes.isdisjoint(picture[1:] for picture in pictures(tab, "#sheets"))
    every_pair = [(*pair, scene) for pair in combinations(sorted(ARMS), 2) for scene in scenes]
    assert sorted((*sorted(pair), scene) for *pair, scene in ballots) == sorted(every_pair)
    assert {left for left, _, _ in ballots} == {right for _, right, _ in ballots} == set(ARMS)  # fails 1 run in 10**9
    expect(tab.locator("#ballot")).to_be_hidden()
    tab.keyboard.press("t")
    expect(tab.locator("#progress")).to_have_text("48 of 48 pairs voted.")


def test_votes_are_cast_undone_kept_and_downloaded(visit, report):
    tab, cast = visit(report), []
    for choice, key in ("left", "ArrowLeft"), ("right", "ArrowRight"), ("tie", None), ("right", None), ("left", None):
        (left, prompt, seed), (right, *_) = last = pictures(tab, "#pair")
        cast.append({"prompt": f"prompt {prompt}", "seed_index": seed, "left": left, "right": right, "choice": choice})
        tab.keyboard.press(key) if key else tab.get_by_role("button", name=choice).click()
    tab.reload()
    tab.click("#undo")
    assert pictures(tab, "#pair") == last
    tab.keyboard.press("Control+ArrowLeft")
    tab.evaluate("scrollTo(0, 0)")
    tab.keyboard.press("ArrowRight")  # the vote is off screen
    with tab.expect_download() as download:
        tab.click("#download")
    assert json.loads(download.value.path().read_text())["votes"] == cast[:-1]

    second_tab = visit(report)
    second_tab.keyboard.press("u")
    expect(tab.locator("#progress")).to_contain_text("3 of 48")
    other_run = replace(three_arms(), picture=lambda *_: Image.new("RGB", (16, 16)))
    expect(visit(other_run).locator("#progress")).to_contain_text("0 of 48")


def test_the_vote_goes_on_where_storage_is_refused(visit, report):
    tab = visit(report)
    tab.evaluate("() => { Storage.prototype.setItem = () => { throw new DOMException('full') } }")
    tab.keyboard.press("t")
    expect(tab.locator("#unsaved")).to_be_visible()
    expect(tab.locator("#progress")).to_contain_text("1 of 48")


def test_elo_is_the_bradley_terry_fit_and_shows_only_on_request(visit, report):
    """Fast sweeps its votes, and the others tie."""
    tab, games = visit(report), []
    for _ in range(12):
        left, right = (ARMS.index(arm) for arm, _, _ in pictures(tab, "#pair"))
        key, share = ("ArrowLeft", 1) if left == 1 else ("ArrowRight", 0) if right == 1 else ("t", 0.5)
        games += [(left, right, share), (right, left, 1 - share)]
        tab.keyboard.press(key)

    def surprise(ratings):
        prior = (log_expit(ratings) + log_expit(-ratings)).sum() / 2
        return -prior - sum(share * log_expit(ratings[arm] - ratings[other]) for arm, other, share in games)

    elo = 1000 + 400 / math.log(10) * minimize(surprise, np.zeros(3)).x
    expect(tab.locator("#elo")).to_be_hidden()
    tab.click("#reveal")
    expect(tab.locator("#elo")).to_be_visible()
    shown = {arm: list(map(int, figures)) for arm, *figures in rows(tab, "#elo")}
    for arm in {arm for arm, _, _ in games}:
        shares = [share for own, _, share in games if own == arm]
        assert shown[ARMS[arm]] == pytest.approx([elo[arm], len(shares), *map(shares.count, (1, 0.5, 0))], abs=0.51)
    tab.get_by_role("button", name="tie").click()
    expect(tab.locator("#elo")).to_be_hidden()


def test_a_large_run_of_incompressible_pictures_stays_small():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 2, (448, 512, 3), np.uint8) * 255)
    arm, asked = outcome(np.zeros((276, 64))), []
    results = results_of({"plain": arm} | {str(index): arm for index in range(11)})
    cases = tuple(Case("", (), str(row // 69)) for row in range(276))
    sheets, vote = choose_scenes(replace(results, cases=cases, picture=lambda *which: asked.append(which) or noise))
    assert sum(len(uri) for scene in sheets + vote for uri in scene.pictures) < 22_000_000
    assert len(asked) < 300
    assert (decoded(sheets[0].pictures[0]).size, decoded(vote[0].pictures[0]).size) == ((320, 280), (512, 448))
    assert not vote[0].pixel_art
    assert [scene.prompt // 69 for scene in sheets[:4]] == [0, 1, 2, 3]
