"""The manual's commands and the notebooks, run in order in one folder, as a new user would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block that needs a GPU, a server or the reader's own files says why in a comment above it.
BLOCK = re.compile(r"(<!-- not run: [^>]+ -->\n)?```(sh|bash|python)\n(.*?)```", re.DOTALL)


def runnable(page):
    return [(kind, code) for excuse, kind, code in BLOCK.findall(page.read_text(encoding="utf-8")) if not excuse]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A folder in which `python train.py` has run."""
    folder = tmp_path_factory.mktemp("manual")
    for name in ("train.py", "evaluate.py", "benchmarks"):
        (folder / name).symlink_to(ROOT / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        patch.setenv("TFDEFECT_CACHE", str(folder / "cache"))
        subprocess.run([sys.executable, "train.py"], cwd=folder, check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
        yield folder


@pytest.mark.slow
def test_the_default_run_finds_objects_in_unseen_scenes(workspace):
    metrics = json.loads((workspace / "runs" / "demo" / "metrics.json").read_text())
    assert metrics["map50"] >= 0.7
    assert "synthetic" in " ".join(metrics["notes"])


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=lambda page: page.name)
def test_commands_run(page, workspace):
    for kind, code in runnable(page):
        command = [sys.executable, "-c", code] if kind == "python" else ["bash", "-ec", code]
        done = subprocess.run(command, cwd=workspace, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs_and_shows_something(path, workspace):
    nbclient, nbformat = (pytest.importorskip(name, reason='needs ".[dev]"') for name in ("nbclient", "nbformat"))
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)  # they could hold somebody's photos
    nbclient.execute(notebook, cwd=str(workspace), timeout=900)
    shown = {kind for cell in notebook.cells for output in cell.get("outputs", ()) for kind in output.get("data", ())}
    assert {"text/html", "image/png"} <= shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
