"""The pack as users get it: from a git URL, from the registry's zip, and the core as a wheel."""

import ast
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import packages_distributions, requires
from pathlib import Path
from urllib.parse import quote

import pytest

from harness.environment import host_requirements
from harness.host import ROOT
from harness.server import running_server
from harness.tools import COMFY_CLI, tool
from harness.workflows import load_prompt, node_id

NODES = {"ConformTokenGroups", "ConformGuidance", "ConformKSampler", "AttentionCapture", "ConformDemoModel"}


def run(*command, cwd, **variables):
    result = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("repository") / "source"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", ".host", ".*_cache", "__pycache__", "out"))
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "--no-gpg-sign", "-m", "test", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def unzipped(repository, tmp_path_factory):
    home = tmp_path_factory.mktemp("comfy-cli")
    apart = {"PYTHONPATH": str(tool(COMFY_CLI)), "HOME": str(home), "DO_NOT_TRACK": "1"}
    run(sys.executable, "-m", "comfy_cli", "--skip-prompt", "node", "pack", cwd=repository, **apart)
    shutil.unpack_archive(shutil.move(repository / "node.zip", home), home / "pack")
    return home / "pack"


@pytest.mark.parametrize(("source", "name"), [("git", "my CONFORM-v0.1 é"), ("zip", "conform-0.1.0")])
def test_it_installs_under_any_name_and_runs_the_demo(request, repository, tmp_path, source, name):
    folder = tmp_path / "custom_nodes" / name
    if source == "git":
        run("git", "clone", repository.as_uri(), folder, cwd=tmp_path)
    else:
        shutil.copytree(request.getfixturevalue("unzipped"), folder)
    with running_server(tmp_path, install_pack=False) as server:
        schemas = server.get("object_info").json()
        assert {key for key, schema in schemas.items() if schema["category"] == "conform"} == NODES
        assert "demo" in server.get("workflow_templates").json()[name]
        [script] = [path for path in server.get("extensions").json() if path.endswith("/conform.js")]
        if name == quote(name):  # ComfyUI serves no pack's scripts from a folder with spaces or accents
            assert "registerExtension" in server.get(script[1:]).text

        lines = []
        prompt = load_prompt(folder / "example_workflows" / "demo.json", server)
        outputs = server.run(prompt, lambda kind, data: kind == "text" and lines.append(data))
        assert server.images(outputs[node_id(prompt, "SaveImage")])[0].size == (512, 512)
        assert lines[0].startswith("Guided ")


def syntax_of(folder):
    return [node for path in folder.rglob("*.py") for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]


def test_the_zip_needs_no_package_beyond_comfyuis(unzipped):
    assert not [name for name in ("requirements.txt", "install.py", "tests") if (unzipped / name).exists()]
    imported = set()
    for node in syntax_of(unzipped):
        if isinstance(node, ast.Import):
            imported |= {alias.name.split(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported.add(node.module.split(".")[0])
    assert not imported & {"subprocess", "pickle", "pip"}

    def plain(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    host = Path(os.environ["COMFYUI_PATH"])
    always = [line for line in requires("transformers") if "extra" not in line]
    installed = set(map(plain, host_requirements(host) + always))
    provided = {module for module, owners in packages_distributions().items() if installed & set(map(plain, owners))}
    assert imported - provided - sys.stdlib_module_names - {path.stem for path in host.iterdir()} == set()


def test_every_node_can_be_found_without_running_the_pack(unzipped):
    """Manager's index reads source: a class derived directly from ComfyNode, with a literal node_id."""
    classes = [node for node in syntax_of(unzipped) if isinstance(node, ast.ClassDef)]
    nodes = [node for node in classes if "io.ComfyNode" in map(ast.unparse, node.bases)]
    keywords = [part for node in nodes for part in ast.walk(node) if isinstance(part, ast.keyword)]
    assert {ast.literal_eval(keyword.value) for keyword in keywords if keyword.arg == "node_id"} == NODES


def test_the_wheel_guides_a_plain_pytorch_model(repository, tmp_path):
    pip = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
    run(*pip, "wheel", "--no-deps", repository, cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist() if ".dist-info" not in name} == {"conform_core"}
    run(*pip, "install", "--no-deps", "--target", "site", wheel, cwd=tmp_path)

    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "core.md").read_text(encoding="utf-8"), re.DOTALL)
    printed = run(sys.executable, "-c", example, cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    plain, guided = map(float, re.findall(r"overlap (\S+)", printed))
    assert guided < 0.9 * plain
