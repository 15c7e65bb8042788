"""The benchmark's report, opened from a file in Chromium."""

import base64
import io
import json
import math
import os
import re
from dataclasses import replace

import numpy as np
import pytest
from faithfulness_results import results_of
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from scipy.optimize import minimize
from scipy.special import log_expit

from benchmarks.faithfulness.report import write_report
from harness.browser import chromium_path

HOSTILE = "</script><img src=x onerror=alert(1)><!-- {{ 7*7 }} | $\\no$ \"é' 🦊 &amp;"
GRIDS = {"plain": [[1, 0, 0]] * 2, "fast": [[1, 1, 0]] * 2, "random": [[0, 0, 0]] * 2}
ARM_OF_LENGTH = {len(arm): arm for arm in GRIDS}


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
    """Writes a report over the last, and opens it. Any error, dialog or request beyond the file fails the test."""
    context, faults, path = browser.new_context(offline=True), [], tmp_path / "report.html"
    context.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    context.on("console", lambda message: faults.append(message.text))
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    context.clock.install(time=0)
    context.clock.pause_at(100)

    def visit(grids=GRIDS, changes=None, **options):
        write_report(replace(results_of(grids, folder=tmp_path, **options), **changes or {}), path)
        tab = context.new_page()
        tab.goto(f"{path.as_uri()}#vote")
        return tab

    yield visit
    context.close()
    assert faults == []


def pictures(tab, selector):
    """Each as (arm, prompt, seed), read from its pixels."""
    uris = tab.locator(f"{selector} img").evaluate_all("all => all.map(image => image.src)")
    pixels = (Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))).getpixel((0, 0)) for uri in uris)
    return [(ARM_OF_LENGTH[length], prompt, seed) for length, prompt, seed in pixels]


def press(tab, key):
    tab.clock.run_for(600)
    tab.keyboard.press(key)


def vote_count(tab):
    return int(re.search(r"\d+", tab.inner_text("#progress"))[0])


def test_the_vote_is_blind_offers_every_pair_once_and_is_fitted_by_bradley_terry(visit):
    """Fast sweeps its votes, and the others tie."""
    tab, arms, games, ballots = visit(), list(GRIDS), [], set()
    sheets = pictures(tab, "#sheets")
    captions = [f"{arm} correct: {('no', 'yes')[GRIDS[arm][prompt][seed]]}" for arm, prompt, seed in sheets]
    expect(tab.locator("#sheets figcaption")).to_have_text(captions)
    for _ in range(4 * 3):
        left, right = pictures(tab, "#pair")
        assert left[1:] == right[1:] and tab.inner_text("#prompt") == f"prompt {left[1]}"
        assert not re.search("|".join(arms), re.sub('src="[^"]*"', "", tab.inner_html("#ballot")))
        ballots.add(frozenset((left, right)))
        key, share = ("ArrowLeft", 1) if left[0] == "fast" else ("ArrowRight", 0) if right[0] == "fast" else ("t", 0.5)
        games += [
            (arms.index(left[0]), arms.index(right[0]), share),
            (arms.index(right[0]), arms.index(left[0]), 1 - share),
        ]
        press(tab, key)
    assert len(sheets) == 6 and len(ballots) == 12 and frozenset().union(*ballots).isdisjoint(sheets)
    expect(tab.locator("#ballot")).to_be_hidden()

    def surprise(ratings):
        prior = (log_expit(ratings) + log_expit(-ratings)).sum() / 2
        return -prior - sum(share * log_expit(ratings[arm] - ratings[other]) for arm, other, share in games)

    expect(tab.locator("#elo")).to_be_hidden()
    tab.click("#reveal")
    shown = dict(row.split()[:2] for row in tab.locator("#elo tbody tr").all_inner_texts())
    elo = 1000 + 400 / math.log(10) * minimize(surprise, np.zeros(3)).x
    assert [int(shown[arm]) for arm in arms] == pytest.approx(elo, abs=0.51)


def test_votes_outlast_a_rerun_with_more_prompts_and_the_arms_in_another_order(visit):
    tab, cast = visit(), []
    for choice, key in ("left", "ArrowLeft"), ("right", "ArrowRight"), ("tie", "t"):
        (left, prompt, seed), (right, *_) = last = pictures(tab, "#pair")
        cast.append({"prompt": f"prompt {prompt}", "seed": seed, "left": left, "right": right, "choice": choice})
        press(tab, key)
    press(tab, "u")
    assert pictures(tab, "#pair") == last

    rerun = visit({arm: GRIDS[arm] * 5 for arm in ("plain", "random", "fast")})
    with rerun.expect_download() as download:
        rerun.click("#download")
    votes = json.loads(download.value.path().read_text())["votes"]
    assert [{name: vote[name] for name in cast[0]} for vote in votes] == cast[:2]
    assert vote_count(visit({"plain": GRIDS["plain"]} | {"keep_layout": GRIDS["fast"]})) == 0


def test_a_double_click_is_one_vote_and_keys_in_a_table_are_none(visit):
    tab = visit()
    tab.set_viewport_size({"width": 360, "height": 5000})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    tab.clock.run_for(600)
    tab.get_by_role("button", name="Left").dblclick()
    tab.locator(".scroll").first.click()
    press(tab, "ArrowRight")
    assert vote_count(tab) == 1

    tab.evaluate("() => { Storage.prototype.setItem = () => { throw new DOMException('full') } }")
    tab.click("#pair")
    press(tab, "ArrowRight")
    assert vote_count(tab) == 2
    expect(tab.locator("#unsaved")).to_be_visible()


def test_users_text_stays_text(visit):
    text = HOSTILE.replace("{", "{{").replace("}", "}}")
    changes = {"model": HOSTILE, "notes": [HOSTILE], "sets": {HOSTILE: [HOSTILE], "caf\udce9": [HOSTILE]}}
    tab = visit(
        {"plain": [[0, 1, 1]], "fast": [[1, 1, 1]]},
        changes,
        text=text,
    )
    for selector in "h1", "#answer .note:last-child", "#prompt", "#sheets .prompt", "summary":
        expect(tab.locator(selector).first).to_contain_text(HOSTILE)
    expect(tab.locator("img:not([src^='data:'])")).to_have_count(0)


def test_one_untimed_and_unjudged_picture_an_arm_gives_a_sound_report(visit):
    text = visit({"plain": [[0]], "fast": [[1]]}, measures=(), time=math.nan).inner_text("body")
    assert "only the cost" in text and not re.search(r"\b(nan|inf|None|helped)\b", text)
