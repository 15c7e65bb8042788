"""ComfyUI's page in Chromium: both renderers, on the installed frontend and on the newest."""

import base64
import itertools

import pytest
from playwright.sync_api import expect

from harness.host import ROOT
from harness.workflows import EXAMPLES, inputs_of, load_prompt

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


def api_prompt(page):
    prompt = page.tab.evaluate("async () => (await app.graphToPrompt()).output")
    return {key: {"class_type": node["class_type"], "inputs": node["inputs"]} for key, node in prompt.items()}


def maps_on_show(page):
    expect(shown(page, ".conform-maps figcaption")).to_have_text(["red square", "blue circle"])
    return shown(page, ".conform-maps canvas").evaluate_all("all => all.map(canvas => canvas.toDataURL())")


def status(page):
    return shown(page, ".conform-live .conform-status")


def test_workflows_open_whole_with_their_saved_values(page):
    for path in [*sorted(EXAMPLES.glob("*.json")), *sorted(ROOT.glob("tests/fixtures/workflows/*/*.json"))]:
        page.open(path)
        assert (
            page.tab.evaluate("app.rootGraph.nodes.filter(n => !LiteGraph.registered_node_types[n.type]).length") == 0
        )
        expect(shown(page, ".conform-word[data-group]").first).to_be_visible()
        sent = api_prompt(page)
        for key, node in load_prompt(path, page.server).items():
            if node["class_type"] == "ConformGuidance":  # a file from before these inputs must get their defaults
                node["inputs"] = {"objective": "conform", "presence": 0} | node["inputs"]
            assert {name: sent[key]["inputs"].get(name) for name in node["inputs"]} == node["inputs"], path.name
        assert not [name for node in sent.values() for name in node["inputs"] if name.startswith("conform_")]


def test_maps_show_while_sampling_and_a_stop_is_reported(page):
    open_demo(page)
    page.set("ConformGuidance", mode="paper", refinements=200, refine_at="0, 0.1, 0.2, 0.3, 0.4")
    page.set("KSampler", steps=10000)
    page.press_run()
    try:
        expect(status(page)).to_contain_text("Guiding: paper mode")
        early = maps_on_show(page)
        page.tab.wait_for_function(
            "early => [...document.querySelectorAll('.conform-maps canvas')].at(-1).toDataURL() !== early", arg=early[1]
        )
        expect(shown(page, ".conform-losses polyline").first).to_be_visible()
    finally:
        page.server.post("interrupt", {})
    expect(status(page)).to_have_text("Stopped before the picture was done.")


def test_saved_values_and_cached_maps_come_back_after_a_reload(page):
    open_demo(page)
    page.prompt_box("").fill("RED square\ncircle")
    word(page, "and").click()
    word(page, "and").press("0")
    word(page, "blue").press("2")
    expect_groups(page, "red square", "blue circle")
    page.set("ConformGuidance", mode="fast", strength=0.75, window=0.4, smoothing=False)
    page.queue()
    expect(status(page)).to_contain_text("Guided red square / blue circle: fast mode")
    values, maps = api_prompt(page), maps_on_show(page)
    assert inputs_of(values, GROUPS)["groups"] == "red square\nblue circle"
    saved = page.save_as(f"saved-{next(unused_seeds)}")

    page.start()
    page.open(saved)
    assert api_prompt(page) == values
    expect(shown(page, ".conform-waiting")).to_be_visible()
    page.queue()
    expect(status(page)).to_contain_text("From the cache.")
    assert maps_on_show(page) == maps


@in_one_renderer
def test_a_dropped_picture_reproduces_itself(page):
    open_demo(page)
    word(page, "red").click()
    expect_groups(page, "square", "blue circle")
    [output] = [output for output in page.queue().values() if "images" in output]
    png = page.server.get("view", **output["images"][0]).content

    page.open(EXAMPLES / "custom_sampler.json")
    files = page.tab.evaluate_handle(
        """png => {
            const files = new DataTransfer();
            files.items.add(new File([Uint8Array.from(atob(png), c => c.charCodeAt(0))], "a.png", {type: "image/png"}));
            return files;
        }""",
        base64.b64encode(png).decode(),
    )
    with page.loading():
        page.tab.dispatch_event("#graph-canvas", "drop", {"dataTransfer": files, "clientX": 900, "clientY": 950})
    expect_groups(page, "square", "blue circle")
    # An input that changes no pixel, so that the sampler runs again and is not taken from the cache.
    page.set("ConformGuidance", refinements=19)
    [again] = [output for output in page.queue().values() if "images" in output]
    assert again != output
    assert page.server.images(again)[0].tobytes() == page.server.images(output)[0].tobytes()


@in_one_renderer
def test_markup_in_a_prompt_stays_text(page):
    markup = "<img src=x onerror=window.injected=1>"
    open_demo(page)
    page.prompt_box(TEXT).fill(f"{TEXT} {markup}")
    page.set(GROUPS, groups="red square\n<b>#x")
    expect(shown(page, ".conform-error")).to_contain_text('"<b>#x"')
    page.set(GROUPS, groups="red square\nimg onerror")
    expect_groups(page, "red square", "img onerror")
    page.queue()
    expect(shown(page, ".conform-maps figcaption")).to_have_text(["red square", "img onerror"])

    # Words hold no brackets, so hand the view some in every text that it draws.
    [view] = page.server.get(f"conform/views/{page.last_job}").json()
    view["summary"] = view["prompts"][0]["labels"][0] = markup
    page.tab.evaluate("view => app.api.dispatchCustomEvent('conform.view', view)", view)
    expect(status(page)).to_have_text(markup)
    expect(shown(page, ".conform-maps figcaption").first).to_have_text(markup)
    assert page.tab.evaluate("[window.injected, document.querySelector('img[src=x]')]") == [None, None]


def test_editor_and_view_work_inside_a_subgraph(page):
    open_demo(page)
    page.tab.evaluate(
        """() => {
            const inside = ["ConformGuidance", "ConformTokenGroups", "KSampler"];
            app.rootGraph.convertToSubgraph(new Set(app.rootGraph.nodes.filter(node => inside.includes(node.type))));
        }"""
    )
    assert any(":" in key for key in api_prompt(page))
    page.queue()
    page.tab.evaluate(
        "() => { const n = app.rootGraph.nodes.find(n => n.subgraph); app.canvas.openSubgraph(n.subgraph, n) }"
    )
    expect(status(page)).to_contain_text("Guided red square / blue circle")
    assert len(set(maps_on_show(page))) == 2
    expect_groups(page, "red square", "blue circle")


@in_one_renderer
def test_an_unguided_second_pass_keeps_the_first_ones_maps(page):
    page.open(EXAMPLES / "hires_fix.json")
    page.on_node(
        "CheckpointLoaderSimple",
        """loader => {
            const demo = app.rootGraph.add(LiteGraph.createNode("ConformDemoModel"));
            for (const link of [...app.rootGraph.links.values()].filter(link => link.origin_id == loader.id)) {
                demo.connect(link.origin_slot, app.rootGraph.getNodeById(link.target_id), link.target_slot);
            }
            app.rootGraph.remove(loader);
        }""",
    )
    page.set(GROUPS, text=TEXT)
    page.set("KSampler", seed=next(unused_seeds), steps=6)
    page.queue()
    expect(status(page)).to_contain_text(["First pass: Guided", "Second pass: Not guided"])
    assert len(maps_on_show(page)) == 2
