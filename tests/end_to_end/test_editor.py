"""The group editor in Chromium, with real key presses and clicks."""

import itertools
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from conform_core.groups import resolve_groups

GROUPS = "ConformTokenGroups"
TEXT = "a red cat and a blue dog"
ROUTE = "**/conform/groups"
LONG = " ".join(f"A {colour} kite drifts, slowly; nobody minds it at all." for colour in 5 * ("red", "blue", "green"))
in_nodes_2 = pytest.mark.parametrize("page", ["nodes-2"], indirect=True)
in_classic = pytest.mark.parametrize("page", ["classic"], indirect=True)
unused_numbers = itertools.count(9000)


def open_editor(page, text=TEXT, groups=""):
    """A new tab with the demo model, Token Groups, and an output that runs it without sampling."""
    nodes = [
        {"id": 1, "type": "ConformDemoModel", "pos": [100, 150]},
        {"id": 2, "type": GROUPS, "pos": [450, 150], "size": [400, 420], "widgets_values": [text, groups]},
        {"id": 3, "type": "PreviewAny", "pos": [950, 150]},
    ]
    page.tab.evaluate(
        """async nodes => {
            const extra = {ds: {scale: 1, offset: [0, 0]}};
            await app.loadGraphData({version: 0.4, last_node_id: 3, last_link_id: 0, nodes, links: [], extra});
            const [model, groups, preview] = nodes.map(node => app.rootGraph.getNodeById(node.id));
            app.canvas.emitBeforeChange();
            model.connect(1, groups, 0);
            groups.connect(1, preview, 0);
            app.canvas.emitAfterChange();
        }""",
        [{"flags": {}, "order": 0, "mode": 0, "properties": {}, "size": [250, 100]} | node for node in nodes],
    )
    expect(shown(page, ".conform-words")).to_have_text(text)


def shown(page, selector):
    return page.tab.locator(f"{selector}:visible")


def word(page, text):
    return shown(page, ".conform-word").get_by_text(text, exact=True)


def control(page, name):
    return page.tab.get_by_role("button", name=name).filter(visible=True).first


def press(page, *keys):
    for key in keys:
        page.tab.keyboard.press(key)


def expect_scene(page, *subjects):
    """The rows show these subjects, and a run would get the same."""
    prompt = page.tab.evaluate("async () => (await app.graphToPrompt()).output")["2"]["inputs"]
    scene = resolve_groups(prompt["text"], prompt["groups"]).scene
    assert [subject.label for subject in scene.subjects] == [subject for subject in subjects if subject]
    expect_rows(page, *subjects)


def expect_rows(page, *subjects):
    phrases = [subject.split(" @")[0].replace(":", ";").split("; ") for subject in subjects]
    labels = [f"{tag}{label}" for n, row in enumerate(phrases, 1) for tag, label in zip(f"{n}abc", row, strict=False)]
    expect(shown(page, ".conform-subject .conform-brush:not(.conform-new)")).to_have_text(labels)


def retype(page, old, new):
    """Selects the first `old` in the prompt box, and types over it."""
    text = page.value(GROUPS, "text")
    box = page.prompt_box(text)
    box.click()
    box.evaluate("(box, [at, size]) => box.setSelectionRange(at, at + size)", [text.index(old), len(old)])
    page.tab.keyboard.type(new)


@contextmanager
def slow_link(page):
    """The editor's requests wait until the block ends."""
    held = []
    page.tab.route(ROUTE, lambda route: held.append(route))
    yield
    page.tab.wait_for_timeout(100)
    assert held
    page.tab.unroute(ROUTE)


@in_nodes_2
def test_clicks_make_owners_parts_places_and_counts(page):
    open_editor(page, "a cat, red cap, a dog", "none")
    word(page, "cat").click()
    control(page, "New part of subject 1").click()
    for text in ("cap", "red"):
        word(page, text).click()
    control(page, "+ subject").click()
    word(page, "dog").click()
    page.tab.get_by_label("The place of subject 1").select_option("top left")
    page.tab.get_by_label("The count of subject 2").press("3")
    expect_scene(page, "cat: red cap @top @left", "dog @3")
    expect(word(page, "cap")).to_have_accessible_name("cap, subject 1, part a")
    assert word(page, "cap").evaluate("chip => getComputedStyle(chip, '::after').content") == '"1a"'

    control(page, "subject 1, part a: red cap").click()
    press(page, "Delete")
    expect_scene(page, "cat @top @left", "dog @3")
    control(page, "subject 1: cat").click()
    press(page, "Delete")
    expect_scene(page, "dog @3")
    expect(control(page, "subject 1: dog")).to_be_focused()
    control(page, "Delete subject 1").click()
    press(page, "Backspace")
    expect_scene(page)
    control(page, "Automatic").click()
    expect(control(page, "Automatic")).to_have_attribute("aria-pressed", "true")
    assert page.value(GROUPS, "groups") == ""


def test_the_keyboard_walks_through_edits_undoes_and_keeps_comfyuis_shortcuts(page):
    open_editor(page)
    page.prompt_box("").click()
    in_editor = "() => document.activeElement.closest('.conform-editor') && document.activeElement.dataset.control"
    row = ["0", "1", "place", "count", "delete"]
    stops = ["word 0", "+ subject", "Automatic", *(f"{subject} {name}" for subject in "01" for name in row)]
    assert [press(page, "Tab") or page.tab.evaluate(in_editor) for _ in range(len(stops) + 1)] == [*stops, None]
    control(page, "Automatic").focus()
    assert [press(page, "Shift+Tab") or page.tab.evaluate(in_editor) for _ in range(3)] == ["+ subject", "word 0", None]

    word(page, "red").click()
    expect_scene(page, "cat", "blue dog")
    press(page, "End", "ArrowLeft", "1")
    expect_scene(page, "cat blue", "dog")
    press(page, "Control+z")
    expect_rows(page, "cat", "blue dog")
    expect(word(page, "blue")).to_be_focused()
    press(page, "Control+y")
    expect_rows(page, "cat blue", "dog")
    expect(word(page, "blue")).to_be_focused()
    press(page, "Delete", "Home", "ArrowRight", "Space")
    expect_scene(page, "red cat", "dog")

    word(page, "red").click()
    with page.tab.expect_request("**/prompt"):
        press(page, "Control+Enter")
    press(page, "Control+c", "Control+v")
    expect(shown(page, ".conform-editor")).to_have_count(2)


@in_classic
def test_chosen_groups_follow_edits_to_the_prompt(page):
    open_editor(page)
    page.tab.get_by_label("The place of subject 2").select_option("top")
    expect_scene(page, "red cat", "blue dog @top")
    retype(page, "blue", "red")
    retype(page, "red", "blue")
    expect_scene(page, "blue cat", "red dog @top")
    retype(page, "dog", "fox and a green pig")
    expect_scene(page, "blue cat", "red fox @top", "green pig")
    retype(page, "blue", "{blue|blue}")
    expect_scene(page, "blue cat", "red fox @top", "green pig")
    expect(shown(page, ".conform-error")).to_have_count(0)


@in_classic
def test_neither_a_wrong_line_nor_an_emptied_subject_upsets_the_others(page):
    open_editor(page, "a blue cat and a red dog and a green pig", "red cat\nred dog\ngreen pig")
    expect(shown(page, ".conform-error")).to_contain_text("Groups line 1")
    word(page, "blue").click()
    expect_scene(page, "blue cat", "red dog", "green pig")
    expect(shown(page, ".conform-error")).to_have_count(0)

    page.prompt_box(page.value(GROUPS, "groups")).fill("cat @left\ndog")
    expect_rows(page, "cat", "dog")
    word(page, "cat").click()
    expect_scene(page, "", "dog")
    word(page, "cat").click()
    expect_scene(page, "cat @left", "dog")


@in_nodes_2
def test_a_run_waits_for_the_groups_on_show_and_a_failed_request_has_a_remedy(page):
    open_editor(page)
    with page.tab.expect_request("**/prompt") as sent, slow_link(page):
        word(page, "red").click()
        expect_rows(page, "cat", "blue dog")
        press(page, "Control+Enter")
    job = sent.value.post_data_json
    [saved] = [node for node in job["extra_data"]["extra_pnginfo"]["workflow"]["nodes"] if node["type"] == GROUPS]
    assert job["prompt"]["2"]["inputs"]["groups"] == saved["widgets_values"][1] == "cat\n* dog"

    page.tab.route(ROUTE, lambda route: route.abort())
    word(page, "red").click()
    expect(shown(page, ".conform-error")).to_contain_text("Check that it is running")
    page.tab.unroute(ROUTE)
    page.errors[:] = [error for error in page.errors if "ERR_FAILED" not in error]
    control(page, "Try again").click()
    expect(shown(page, ".conform-error")).to_have_count(0)
    expect_scene(page, "red cat", "blue dog")


@in_nodes_2
def test_a_linked_prompt_is_the_last_runs_and_is_kept(page):
    def run_with(text):
        page.set("PrimitiveStringMultiline", value=f"{text}, {next(unused_numbers)}")
        page.press_run()
        expect(shown(page, ".conform-words")).to_contain_text(text)

    open_editor(page)
    page.on_node(
        GROUPS,
        """node => {
            const source = app.rootGraph.add(LiteGraph.createNode("PrimitiveStringMultiline"));
            source.pos = [0, 400];
            source.connect(0, node, node.findInputSlot("text"));
        }""",
    )
    expect(shown(page, ".conform-editor")).to_contain_text("Run once to see its words")
    run_with("a green fox and a white pig")
    expect(shown(page, ".conform-editor")).to_contain_text("this is the last run's")
    word(page, "green").click()
    expect(page.tab.get_by_label("subject 1: fox")).to_be_visible()
    page.tab.evaluate("app.graphToPrompt()")
    press(page, "Control+z")
    expect_rows(page, "green fox", "white pig")

    tabs = page.tab.locator(".workflow-tab")
    first = tabs.count() - 1
    open_editor(page)
    tabs.nth(first).click()
    page.tab.mouse.move(900, 800)  # the tab's tooltip can cover Run
    expect_rows(page, "green fox", "white pig")

    page.set(GROUPS, groups="* fox\n* pig")
    run_with("a green bear and a red pig")
    expect(shown(page, ".conform-error")).to_contain_text('"fox" is not in the prompt')
    expect_rows(page, "red pig")


def test_a_long_prompt_is_readable_and_scrolls_under_the_wheel(page):
    open_editor(page, f"{LONG} {LONG} <img src=x onerror=alert(1)>", "red#1 kite#1\nblue#1 kite#2")
    words = shown(page, ".conform-words")
    assert words.evaluate("box => box.clientHeight / parseFloat(getComputedStyle(box).lineHeight)") >= 10
    words.hover()
    page.tab.mouse.wheel(0, 120)
    page.tab.wait_for_function("box => box.scrollTop > 0", arg=words.element_handle())
    assert page.tab.evaluate("app.canvas.ds.scale") == 1
    shown(page, ".conform-bar").hover()
    page.tab.mouse.wheel(0, 120)
    page.tab.wait_for_function("app.canvas.ds.scale < 1")
