"""The manual's commands and the notebooks, run in order in one folder, as a new user would."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tfdefect
from tests.support.demo_flights import assert_each_listed_once

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block that needs a GPU, a server or the reader's own files says why in a comment above it.
BLOCK = re.compile(r"(<!-- not run: [^>]+ -->\n)?```(sh|bash|python)\n(.*?)```", re.DOTALL)
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
SHORT_RUN = """
EPOCHS = 1
import tfdefect.datasets.demo.scene as scene
scene.write_demo_scenes.__kwdefaults__.update(train=20, val=20, test=20)
if globals().get("MODEL") == "demo":  # which would draw hundreds of scenes of its own
    DATA = "runs/demo/scenes"
"""
WIDGET = "application/vnd.jupyter.widget-view+json"
MACHINE_PATH = re.compile(r"/(?:tmp|work|root|home|Users|var|mnt|opt|usr)/[^\s\"]*|\b[A-Z]:\\\\[^\s\"]*")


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
def test_the_default_run_lists_each_defect_of_a_simulated_flight_once(workspace, tmp_path):
    flight = tfdefect.write_demo_flight(tmp_path / "flight")
    assert_each_listed_once(flight, tfdefect.load(workspace / "runs" / "demo").predict(flight, tmp_path / "out"))


@pytest.fixture
def few_scenes(workspace, tmp_path):
    """Leaves the first 20 of each split. All of them take minutes, and show no more about a command."""
    scenes = workspace / "runs" / "demo" / "scenes"
    whole = scenes.rename(tmp_path / "scenes")
    tfdefect.write_demo_scenes(scenes, train=20, val=20, test=20)
    yield
    shutil.rmtree(scenes)
    whole.rename(scenes)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=lambda page: page.name)
def test_commands_run(page, workspace, few_scenes):
    for kind, code in runnable(page):
        command = [sys.executable, "-c", code] if kind == "python" else ["bash", "-ec", code]
        done = subprocess.run(command, cwd=workspace, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stderr}"


def outputs_of(notebook):
    return [output for cell in notebook["cells"] for output in cell.get("outputs", ())]


def shows_a_table_and_a_picture(notebook):
    shown = {kind for output in outputs_of(notebook) for kind in output.get("data", ())}
    return "text/html" in shown and not shown.isdisjoint({"image/png", "image/jpeg"})


def is_noise(output):
    """A warning or a progress bar."""
    return output.get("name") == "stderr" or WIDGET in output.get("data", ())


def tidy(notebook):
    """Keep of an executed notebook only what a reader needs."""
    notebook.metadata.pop("widgets", None)
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not is_noise(output)]
    for output in outputs_of(notebook):
        if "image/jpeg" in output.get("data", ()):
            output.data.pop("image/png", None)  # Pillow gives both, and the PNG is ten times the size


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_shows_something(path, workspace, request):
    """Briefly. With TFDEFECT_UPDATE_NOTEBOOKS=1 it runs as written, and keeps its outputs, ready to commit."""
    nbclient, nbformat = (pytest.importorskip(name, reason='needs ".[dev]"') for name in ("nbclient", "nbformat"))
    notebook = nbformat.read(path, as_version=4)
    if not (update := os.environ.get("TFDEFECT_UPDATE_NOTEBOOKS") == "1"):
        request.getfixturevalue("few_scenes")
        notebook.cells[0].source += SHORT_RUN
    nbclient.execute(notebook, cwd=str(workspace), timeout=900, record_timing=False, coalesce_streams=True)
    assert shows_a_table_and_a_picture(notebook)
    if update:
        tidy(notebook)
        nbformat.write(notebook, path)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_committed_with_clean_outputs(path):
    notebook = json.loads(path.read_text(encoding="utf-8"))
    counts = [cell["execution_count"] for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert counts == list(range(1, len(counts) + 1))  # run once, from top to bottom
    assert shows_a_table_and_a_picture(notebook)
    assert [output for output in outputs_of(notebook) if output["output_type"] == "error" or is_noise(output)] == []
    assert "widgets" not in notebook["metadata"]
    assert not any("execution" in cell["metadata"] for cell in notebook["cells"])  # timestamps
    assert path.stat().st_size < 700_000
    for output in outputs_of(notebook):
        for kind in ("image/png", "image/jpeg"):
            output.get("data", {}).pop(kind, None)  # base64 can spell anything
    assert MACHINE_PATH.findall(json.dumps(notebook)) == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_committed_without_a_path_to_real_photos(path):
    """Its outputs would show them."""
    settings = {}
    exec("".join(json.loads(path.read_text(encoding="utf-8"))["cells"][0]["source"]), {}, settings)
    inputs = {settings[name] for name in ("DATA", "PHOTOS", "RUN", "STUDY") if name in settings}
    assert inputs and inputs <= {None, "runs/demo", "runs/demo/scenes", "runs/demo/scenes/test"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
