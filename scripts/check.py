"""Sets itself up and runs the tests. Arguments go to pytest; --lint runs ruff and mypy instead."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import OLDEST_HOST, enter, unpacked_host
from harness.host import PACKAGE, ROOT

enter(*(ROOT / "tests" / "requirements.txt").read_text().split(), load_host=False)


def run(*command: str | Path, cwd: Path = ROOT, **variables: str) -> None:
    if code := subprocess.run([sys.executable, "-m", *command], cwd=cwd, env=os.environ | variables).returncode:
        sys.exit(code)


def lint() -> None:
    run("ruff", "check")
    run("ruff", "format", "--check")
    # mypy needs the pack under a valid package name, to follow its relative imports.
    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch, PACKAGE)
        package.mkdir()
        for name in ("__init__.py", "conform_core", "nodes", "demo"):
            (package / name).symlink_to(ROOT / name)
        for name in ("harness", "scripts", "benchmarks"):
            Path(scratch, name).symlink_to(ROOT / name)
        sources = [PACKAGE, "harness", "scripts", "benchmarks"]
        settings = [f"--config-file={ROOT / 'pyproject.toml'}", f"--cache-dir={ROOT / '.mypy_cache'}"]
        run("mypy", *settings, "--explicit-package-bases", *sources, cwd=Path(scratch))


arguments = sys.argv[1:]
if arguments == ["--lint"]:
    lint()
elif arguments[:1] == ["--oldest-host"]:
    run("pytest", *arguments[1:], COMFYUI_PATH=str(unpacked_host(OLDEST_HOST)))
else:
    run("pytest", *arguments)
