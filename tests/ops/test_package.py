import subprocess
import sys
from types import FunctionType, ModuleType

import pytest

from tfdefect import ops


def test_functions_and_modules_are_attributes():
    assert all(isinstance(getattr(ops, name), FunctionType | ModuleType) for name in dir(ops))
    assert ops.assign_atss is ops.assigners.assign_atss
    assert isinstance(ops.letterbox.letterbox, FunctionType)
    with pytest.raises(AttributeError, match="absent"):
        _ = ops.absent


def test_the_numpy_modules_do_not_load_tensorflow():
    code = (
        "import sys, tfdefect.ops.anchors; from tfdefect import ops; ops.anchor_boxes, ops.letterbox, ops.voting;"
        "assert not {'tensorflow', 'keras'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
