"""The live view and the workflows in Chromium."""

import base64
import itertools
import shutil

import pytest
from playwright.sync_api import expect

from harness.host import ROOT
from harness.workflows import EXAMPLES, load_prompt

GROUPS, GUIDANCE = "ConformTokenGroups", "ConformGuidance"
TEXT, LABELS = "a red cat and a blue dog", ["red cat", "blue dog"]
GUIDED = "Guided red cat / blue dog: "
in_one_renderer = pytest.mark.parametrize("page", ["nodes-2"], indirect=True)
in_one_frontend = pytest.mark.parametrize("frontend", ["installed"], indirect=True)
unused_seeds = itertools.count(7000)


def shown(page, selector):
    return page.tab.locator(f"{selector}:visible")


def status(page):
    return shown(page, ".conform-live .conform-status")


def maps_on_show(page):
    expect(shown(page, ".conform-maps figcaption")).to_have_text(LABELS)
    return shown(page, ".conform-maps img").evaluate_all("all => all.map(map => map.src)")


def open_demo(page, example="demo"):
    """In a tab of its own. Returns its seed, which is also the tab's name."""
    seed = next(unused_seeds)
    page.open(shutil.copy(EXAMPLES / f"{example}.json", page.server.base / f"{seed}.json"))
    # The nodes are on the canvas a moment before their tab is the active one.
    page.tab.wait_for_function("name => app.extensionManager.workflow.activeWorkflow.filename === name", arg=str(seed))
    page.set(GROUPS, text=TEXT, groups="\n".join(LABELS))
    page.set("KSampler", seed=seed, steps=4)
    return seed


def start_endless_run(page):
    page.set(GUIDANCE, mode="paper")
    page.set("KSampler", steps=10000)
    page.press_run()
    expect(status(page)).to_contain_text("Sampling: paper mode")


def select_guidance(page):
    page.tab.locator(".lg-node-header").get_by_text("CONFORM Guidance", exact=True).click()


def go_to_tab(page, name):
    with page.loading():
        page.tab.locator(".workflow-tab").get_by_text(str(name), exact=True).click()
    page.tab.mouse.move(0, 500)  # off the tab, to close its preview


def api_prompt(page):
    prompt = page.tab.evaluate("async () => (await app.graphToPrompt()).output")
    return {key: {"class_type": node["class_type"], "inputs": node["inputs"]} for key, node in prompt.items()}


def saved_picture(page):
    [output] = [output for output in page.queue().values() if "images" in output]
    return output


@pytest.mark.slow
@pytest.mark.parametrize("page", ["classic"], indirect=True)
def test_workflows_open_whole_with_their_saved_values(page):
    for path in [*sorted(EXAMPLES.glob("*.json")), *sorted(ROOT.glob("tests/fixtures/workflows/*/*.json"))]:
        page.open(path)
        assert not page.tab.evaluate("app.rootGraph.nodes.some(n => !LiteGraph.registered_node_types[n.type])")
        expect(shown(page, ".conform-editor")).to_be_visible()
        sent = api_prompt(page)
        for key, node in load_prompt(path, page.server).items():
            if node["class_type"] == GUIDANCE:  # a file from before these inputs must get their defaults
                node["inputs"] = {"objective": "conform", "presence": 0} | node["inputs"]
            assert {name: sent[key]["inputs"].get(name) for name in node["inputs"]} == node["inputs"], path.name
        assert not [name for node in sent.values() for name in node["inputs"] if name.startswith("conform_")]


@in_one_renderer
def test_maps_move_while_sampling_and_a_lost_or_cancelled_run_says_so(page):
    open_demo(page)
    try:
        start_endless_run(page)
        early = maps_on_show(page)
        page.tab.wait_for_function(
            "early => [...document.querySelectorAll('.conform-maps img')].at(-1).src !== early", arg=early[1]
        )
        expect(shown(page, ".conform-losses polyline").first).to_be_visible()
        while_cut_off = page.tab.evaluate(
            """() => new Promise(resolve => {
                app.api.addEventListener("reconnecting", () => resolve(document.body.innerText), {once: true});
                app.api.socket.close();
            })"""
        )
        assert "Lost touch with ComfyUI" in while_cut_off
        expect(status(page)).to_contain_text("Sampling: paper mode")
        page.tab.get_by_role("button", name="Cancel current run").click()
        expect(status(page)).to_have_text("Stopped before the picture was done.")
        expect(shown(page, ".conform-maps")).to_have_count(0)
    finally:
        page.server.post("interrupt", {})


@in_one_frontend
@in_one_renderer
def test_a_bypassed_or_missing_node_never_keeps_the_last_line(page):
    open_demo(page)
    page.queue()
    expect(status(page)).to_contain_text(GUIDED)
    select_guidance(page)
    page.tab.keyboard.press("Control+b")
    page.queue()
    expect(status(page)).to_contain_text("this run did not use this node")
    expect(shown(page, ".conform-maps")).to_have_count(0)

    select_guidance(page)
    page.tab.keyboard.press("Delete")  # ComfyUI joins the model to the sampler
    page.queue()
    expect(page.tab.get_by_text("no CONFORM Guidance node is in use")).to_be_visible()


@in_one_renderer
def test_two_tabs_from_one_template_keep_their_own_views(page):
    first, second = open_demo(page), open_demo(page)
    page.queue()
    expect(status(page)).to_contain_text(GUIDED)
    maps = maps_on_show(page)
    go_to_tab(page, first)
    expect(shown(page, ".conform-waiting")).to_be_visible()
    page.set(GUIDANCE, strength=0)
    page.queue()
    expect(status(page)).to_contain_text("strength is 0")
    go_to_tab(page, second)
    assert maps_on_show(page) == maps


def test_any_picture_of_any_run_can_be_chosen_and_compared_with_plain(page):
    seed = open_demo(page)
    page.set("EmptyLatentImage", batch_size=2)
    page.set("KSampler", control_after_generate="increment")
    guided = page.server.images(saved_picture(page))
    expect(status(page)).to_contain_text(GUIDED)
    maps = maps_on_show(page)
    page.queue()
    picker = shown(page, ".conform-live select")
    labels = [f"Run {run + 1}, picture {picture} of 2, seed {seed + run}" for run in (0, 1) for picture in (1, 2)]
    expect(picker.locator("option")).to_have_text(labels)
    expect(picker).to_have_value(labels[2])
    picker.press("ArrowUp")
    assert maps_on_show(page) != maps
    picker.press("ArrowUp")
    assert maps_on_show(page) == maps

    page.tab.get_by_role("button", name="Compare with plain").click()
    dialog = page.tab.get_by_role("dialog", name="Plain beside guided")
    expect(dialog.locator("figcaption")).to_have_text(["Plain", "Guided"] * 2)
    expect(dialog).to_contain_text(f"Seed {seed}. {GUIDED}")
    files = dialog.locator("img").evaluate_all("all => all.map(i => Object.fromEntries(new URL(i.src).searchParams))")
    page.tab.keyboard.press("Escape")
    expect(dialog).to_have_count(0)
    expect(picker.locator("option")).to_have_text(labels)

    page.set("KSampler", seed=seed)
    page.set(GUIDANCE, strength=0)
    plain = page.server.images(saved_picture(page))
    expected = [picture.tobytes() for pair in zip(plain, guided, strict=True) for picture in pair]
    assert [picture.tobytes() for picture in page.server.images({"images": files})] == expected


@pytest.mark.slow
@in_one_renderer
def test_saved_values_and_the_view_come_back_after_a_reload(page):
    seed = open_demo(page)
    page.set(GUIDANCE, mode="fast", strength=0.75, window=0.4, smoothing=False)
    page.queue()
    expect(status(page)).to_contain_text(f"{GUIDED}fast mode")
    values, maps = api_prompt(page), maps_on_show(page)
    saved = page.save_as(f"saved-{seed}")

    page.start()
    page.open(saved)
    assert api_prompt(page) == values
    assert maps_on_show(page) == maps
    page.queue()
    expect(status(page)).to_contain_text("From the cache.")
    assert maps_on_show(page) == maps


@in_one_renderer
def test_a_dropped_picture_reproduces_itself(page):
    open_demo(page)
    output = saved_picture(page)
    png = page.server.get("view", **output["images"][0]).content
    files = page.tab.evaluate_handle(
        """png => {
            const files = new DataTransfer();
            files.items.add(new File([Uint8Array.from(atob(png), c => c.charCodeAt(0))], "a.png", {type: "image/png"}));
            return files;
        }""",
        base64.b64encode(png).decode(),
    )
    with page.loading():
        page.tab.dispatch_event("#graph-canvas", "drop", {"dataTransfer": files, "clientX": 900, "clientY": 980})
    expect(shown(page, ".conform-waiting")).to_be_visible()
    # An input that changes no pixel, so that the sampler runs again and is not taken from the cache.
    page.set(GUIDANCE, refinements=19)
    again = saved_picture(page)
    assert again != output
    assert page.server.images(again)[0].tobytes() == page.server.images(output)[0].tobytes()


@in_one_frontend
@in_one_renderer
def test_markup_in_a_view_stays_text(page):
    markup = "<img src=x onerror=window.injected=1>"

    def with_markup(route):  # words hold no brackets, so put some in every text that the view draws
        route.fulfill(body=route.fetch().text().replace("red cat", markup))

    open_demo(page)
    with page.tab.route("**/conform/views/*", with_markup):
        page.queue()
        expect(status(page)).to_contain_text(f"Guided {markup}")
    expect(shown(page, ".conform-maps figcaption").first).to_have_text(markup)
    assert page.tab.evaluate("[window.injected, document.querySelector('img[src=x]')]") == [None, None]


@in_one_renderer
def test_editor_and_view_work_inside_a_subgraph(page):
    open_demo(page)
    page.tab.evaluate(
        "types => { app.graph.convertToSubgraph(new Set(app.graph.nodes.filter(n => types.includes(n.type)))) }",
        [GUIDANCE, GROUPS, "KSampler"],
    )
    assert any(":" in key for key in api_prompt(page))
    page.queue()
    page.tab.evaluate(
        "() => { const n = app.rootGraph.nodes.find(n => n.subgraph); app.canvas.openSubgraph(n.subgraph, n) }"
    )
    expect(status(page)).to_contain_text(GUIDED)
    assert len(set(maps_on_show(page))) == 2
    expect(shown(page, ".conform-word[data-group='1']")).to_have_text(["red", "cat"])


@in_one_frontend
@in_one_renderer
def test_an_unguided_second_pass_keeps_the_first_ones_maps(page):
    open_demo(page, "hires_fix")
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
    page.queue()
    expect(status(page)).to_contain_text(["First pass: Guided", "Second pass: Not guided"])
    assert len(maps_on_show(page)) == 2
