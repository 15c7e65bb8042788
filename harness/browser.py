"""ComfyUI's own page in headless Chromium."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Locator, sync_playwright
from playwright.sync_api import Page as Tab

from .server import JobFailed, Server

PATIENCE_MS = 120_000
QUIET_SETTINGS = {
    "Comfy.TutorialCompleted": True,
    # Without a GPU, each frame costs as much as a step of the demo model.
    "LiteGraph.Canvas.MaximumFps": 10,
    "Comfy.Appearance.DisableAnimations": True,
    "Comfy.Minimap.Visible": False,
    "Comfy.Workflow.Persist": False,
    "Comfy.Window.UnloadConfirmation": False,
    "Comfy.Notification.ShowVersionUpdates": False,
    "Comfy.VersionCompatibility.DisableWarnings": True,
}


def chromium_path() -> str | None:
    names = os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    return next(filter(None, map(shutil.which, names)), None)


class Page:
    def __init__(self, tab: Tab, server: Server) -> None:
        self.tab, self.server = tab, server
        self.errors: list[str] = []
        self.last_job = ""
        tab.set_default_timeout(PATIENCE_MS)
        tab.on("pageerror", lambda error: self.errors.append(f"{error.message} {error.stack}"))
        tab.on("console", lambda m: self.errors.append(f"{m.text} {m.location['url']}") if m.type == "error" else None)

    def start(self) -> None:
        """Loads the page anew, as the reload button does."""
        self.tab.goto(self.server.url)
        self.tab.wait_for_function("() => window.app?.extensionManager?.workflow.activeWorkflow?.activeState")
        self.tab.wait_for_function("() => !app.extensionManager.spinner && app.api.clientId")

    def use_nodes_2(self, enabled: bool) -> None:
        self.tab.evaluate("on => app.extensionManager.setting.set('Comfy.VueNodes.Enabled', on)", enabled)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Waits at the end until the workflow that was asked for inside is on the canvas."""
        self.tab.evaluate("() => { window.before = app.extensionManager.workflow.activeWorkflow.activeState }")
        self.tab.evaluate("() => { window.nodesBefore = [...app.rootGraph.nodes] }")
        yield
        self.tab.wait_for_function(
            """() => app.rootGraph.nodes.length && !nodesBefore.includes(app.rootGraph.nodes[0])
                && app.extensionManager.workflow.activeWorkflow.activeState !== before"""
        )

    def open(self, path: Path) -> None:
        with self.loading():
            self.tab.set_input_files("#comfy-file-input", path)

    def on_node(self, node_type: str, function: str, argument: Any = None) -> Any:
        """`function(node, argument)` in the page, for the first node of this type in the graph that is on show."""
        find = "app.canvas.graph.nodes.find(node => node.type === type)"
        return self.tab.evaluate(f"([type, argument]) => ({function})({find}, argument)", [node_type, argument])

    def value(self, node_type: str, name: str) -> Any:
        return self.on_node(node_type, "(node, name) => node.widgets.find(w => w.name === name).value", name)

    def set(self, node_type: str, **values: Any) -> None:
        change = "(node, values) => node.widgets.forEach(w => w.name in values && (w.value = values[w.name]))"
        self.on_node(node_type, change, values)

    def prompt_box(self, current_text: str) -> Locator:
        """The visible text box that holds `current_text`."""
        boxes = self.tab.locator("textarea:visible")
        holds = "text => [...document.querySelectorAll('textarea')].some(t => t.value === text && t.checkVisibility())"
        self.tab.wait_for_function(holds, arg=current_text)
        return boxes.nth(boxes.evaluate_all("(all, text) => all.findIndex(t => t.value === text)", current_text))

    def save_as(self, name: str) -> Path:
        """Saves the workflow through the page's own dialog, and returns the file."""
        self.tab.evaluate("() => { app.extensionManager.command.execute('Comfy.SaveWorkflowAs') }")
        box = self.tab.get_by_role("dialog").get_by_role("textbox")
        box.fill(name)
        with self.tab.expect_response(lambda answer: answer.request.method == "POST" and name in answer.url):
            box.press("Enter")
        return self.server.base / "user" / "default" / "workflows" / f"{name}.json"

    def press_run(self) -> None:
        with self.tab.expect_response(lambda r: r.request.method == "POST" and r.url.endswith("/prompt")) as answer:
            self.tab.get_by_test_id("queue-button").press("Enter")  # a tab's preview can cover it
        if not answer.value.ok:
            raise JobFailed(answer.value.text())
        self.last_job = answer.value.json()["prompt_id"]

    def queue(self) -> dict[str, Any]:
        """Presses Run, and returns the job's outputs by node id once it has ended."""
        self.press_run()
        return self.server.wait(self.last_job, lambda: self.tab.wait_for_timeout(100))["outputs"]


@contextmanager
def open_page(server: Server, size: tuple[int, int] = (1680, 1000), scale: float = 1) -> Iterator[Page]:
    server.post("settings", QUIET_SETTINGS).raise_for_status()
    with sync_playwright() as playwright:
        # The page must not wait for hosts beyond this machine.
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=["--disable-gpu", only_loopback])
        tab = browser.new_page(viewport={"width": size[0], "height": size[1]}, device_scale_factor=scale)
        page = Page(tab, server)
        page.start()
        yield page
        browser.close()
