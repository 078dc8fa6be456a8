"""The wheel, as a user installs it."""

import doctest
import inspect
import os
import subprocess
import sys
import venv
from pathlib import Path

import geoshard
from conftest import ROOT, TOWNS


def test_the_wheel_runs_the_main_job_outside_the_checkout(tmp_path):
    [wheel] = Path(os.environ["GEOSHARD_WHEELS"]).glob("geoshard-*-abi3-*.whl")
    venv.create(tmp_path / "venv")
    scripts = tmp_path / "venv" / "bin"

    def run(*line, status=0):
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(line, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout

    run(sys.executable, "-m", "pip", "--python", scripts / "python", "install", "--no-deps", "--no-index", wheel)
    run(scripts / "geoshard", "produce", TOWNS, "--to", "topic", "--balance")
    run(scripts / "geoshard", "key", "--no-such-flag", status=2)
    assert run(scripts / "python", "-m", "geoshard", "--version") == f"geoshard {geoshard.__version__}\n"
    counting = "import geoshard; print(sum(1 for _ in geoshard.Consumer('topic')))"
    assert run(scripts / "python", "-c", counting) == "18000\n"
    assert {"py.typed", "_native.pyi"} <= {path.name for path in (tmp_path / "venv").glob("**/geoshard/*")}


def test_everything_public_has_a_docstring():
    modules = (geoshard, geoshard.dead_letters, geoshard.lake, geoshard.migrate)
    public = [getattr(module, name) for module in modules for name in module.__all__]
    members = [
        member
        for owner in filter(inspect.isclass, public)
        for name, member in vars(owner).items()
        if not name.startswith("_") and isinstance(member, property | classmethod | type(lambda: 0))
    ]
    assert len(members) > 20
    assert [each for each in public + members if not each.__doc__] == []
    assert doctest.testmod(geoshard) == (0, 2)


def test_the_stubs_match_the_native_module(tmp_path):
    (tmp_path / "mypy.ini").write_text("[mypy]\nignore_missing_imports = True\nfollow_imports = silent\n")
    line = [sys.executable, "-m", "mypy.stubtest", "--mypy-config-file=mypy.ini", "geoshard._native"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_manual_runs(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for page in ("docs/tour.md", "docs/python.md"):
        text = (ROOT / page).read_text().split("\n## Spark")[0]
        blocks = [block.split("```")[0] for block in text.split("```python\n")[1:]]
        assert blocks
        subprocess.run([sys.executable, "-W", "error", "-c", "\n".join(blocks)], cwd=tmp_path, check=True)
