"""The group editor in Chromium."""

import itertools

import pytest
from playwright.sync_api import expect

from harness.workflows import EXAMPLES

DEMO = EXAMPLES / "demo.json"
TEXT = "a red square and a blue circle"
GROUPS = "ConformTokenGroups"
in_one_renderer = pytest.mark.parametrize("page", ["nodes-2"], indirect=True)
unused_seeds = itertools.count(7000)


def shown(page, selector):
    return page.tab.locator(f"{selector}:visible")


def word(page, text):
    return shown(page, ".conform-word").get_by_text(text, exact=True)


def expect_groups(page, *groups):
    for number, words in enumerate(groups, 1):
        expect(shown(page, f".conform-word[data-group='{number}']")).to_have_text(words.split())
    expect(shown(page, ".conform-word[data-group]")).to_have_count(len(" ".join(groups).split()))


def open_demo(page):
    page.open(DEMO)
    page.set(GROUPS, text=TEXT)
    page.set("KSampler", seed=next(unused_seeds), control_after_generate="fixed", steps=6)
    expect_groups(page, "red square", "blue circle")


def test_groups_follow_typing_clicks_and_keys(page):
    open_demo(page)
    box = page.prompt_box(TEXT)
    box.press("End")
    box.press_sequentially(" and a WHITE cross")
    expect_groups(page, "red square", "blue circle", "WHITE cross")
    assert page.value(GROUPS, "groups") == ""

    word(page, "blue").click()
    expect_groups(page, "red square blue", "circle", "WHITE cross")
    page.tab.get_by_role("button", name="New group").click()
    word(page, "square").click()
    expect_groups(page, "red blue", "circle", "WHITE cross", "square")
    for key in ("ArrowLeft", "2", "End", "Delete"):
        page.tab.keyboard.press(key)
    expect_groups(page, "blue", "red circle", "WHITE", "square")
    assert page.value(GROUPS, "groups") == "blue\nred circle\nWHITE\nsquare"
    expect(word(page, "red")).to_have_accessible_name("red, group 2")
    assert word(page, "red").evaluate("chip => getComputedStyle(chip, '::after').content") == '"2"'

    page.prompt_box("blue\nred circle\nWHITE\nsquare").fill("red circel\nblue")
    expect(shown(page, ".conform-error")).to_contain_text('The nearest word is "circle"')
    shown(page, ".conform-automatic").click()
    expect_groups(page, "red square", "blue circle", "WHITE cross")
    assert page.value(GROUPS, "groups") == ""


def test_a_click_can_be_undone(page):
    open_demo(page)
    word(page, "red").click()
    expect_groups(page, "square", "blue circle")
    word(page, "square").click()
    expect_groups(page, "blue circle")
    page.tab.keyboard.press("Control+z")
    expect_groups(page, "square", "blue circle")


def test_a_linked_prompt_shows_its_words_after_a_run(page):
    text = f"a green cross and a white triangle, {next(unused_seeds)}"
    # The second run takes the node from the cache, and older hosts send nothing then.
    resends = page.server.get(f"object_info/{GROUPS}").json()[GROUPS].get("has_intermediate_output", False)
    for _ in range(1 + resends):
        open_demo(page)
        page.on_node(
            GROUPS,
            """(node, text) => {
                const source = app.rootGraph.add(LiteGraph.createNode("PrimitiveStringMultiline"));
                source.pos = [0, -400];
                source.widgets[0].value = text;
                source.connect(0, node, node.findInputSlot("text"));
            }""",
            text,
        )
        expect(shown(page, ".conform-editor")).to_contain_text("Run once to see its words")
        page.queue()
        expect_groups(page, "green cross", "white triangle")
