"""What `import tfdefect` alone gives, and how it is documented."""

import inspect
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import tfdefect
from tfdefect.config import PRESETS

DOCS = Path(__file__).parents[1] / "docs"


def test_the_public_modules_need_no_import_of_their_own():
    script = (
        "import sys, tfdefect; assert 'tensorflow' not in sys.modules; "
        "tfdefect.losses.CIoULoss, tfdefect.layers.BatchNorm, tfdefect.ops.anchors.anchor_boxes, "
        "tfdefect.detectors.build_detector, tfdefect.callbacks.MeanAveragePrecision"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", sorted(set(tfdefect.__all__) - {"start_tensorflow"}))
def test_each_public_call_explains_its_arguments_and_result(name):
    call = getattr(tfdefect, name)
    assert call.__doc__
    if inspect.isfunction(call):
        arguments, _, rest = call.__doc__.partition("Args:")[2].partition("Returns:")
        assert [name for name in inspect.signature(call).parameters if name not in arguments] == []
        assert "Example:" in rest


def test_the_settings_reference_is_current_and_complete():
    page = (DOCS / "settings.md").read_text(encoding="utf-8")
    assert page == runpy.run_path(str(DOCS / "generate_settings.py"))["page"]()
    keys = {key for preset in PRESETS.values() for key in preset.flat() if "." in key}
    assert [key for key in keys if f"| `{key}` |" not in page] == [] and "| None |" not in page
