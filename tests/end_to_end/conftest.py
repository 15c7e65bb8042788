"""ComfyUI's page in Chromium: both renderers, on the installed frontend and on the newest."""

import os
import re

import pytest
from playwright.sync_api import expect

from harness.browser import PATIENCE_MS, chromium_path, open_page
from harness.server import running_server
from harness.tools import NEWEST_FRONTEND, tool

expect.set_options(timeout=PATIENCE_MS)

# The page logs these with no pack installed: user files that do not exist yet, and hosts that it may not reach.
HOSTS_OWN_ERRORS = re.compile(
    r"404 .*/(api/userdata|api/default_workflow|api/view\?type=input&filename=example|user\.css)"
    r"|(huggingface\.co|comfy\.org|sentry\.io).*Content Security Policy"
    r"|graph accessed before initialization"
)


@pytest.fixture(scope="session")
def newest_server(tmp_path_factory):
    static = tool(NEWEST_FRONTEND) / "comfyui_frontend_package" / "static"
    with running_server(tmp_path_factory.mktemp("newest"), "--front-end-root", static) as running:
        yield running


@pytest.fixture(scope="module", params=["installed", "newest"])
def frontend(request):
    if not chromium_path() and not os.environ.get("CI"):
        pytest.skip("Chromium is not on the PATH. Install it, or set CHROMIUM to its path, to test the page.")
    with open_page(request.getfixturevalue("server" if request.param == "installed" else "newest_server")) as page:
        yield page


@pytest.fixture(params=["classic", "nodes-2"])
def page(frontend, request):
    frontend.use_nodes_2(request.param == "nodes-2")
    yield frontend
    errors, frontend.errors[:] = frontend.errors[:], []
    assert [error for error in errors if not HOSTS_OWN_ERRORS.search(error)] == []
