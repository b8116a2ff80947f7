"""Runs a script in one of the reference environments that `.ci/environments.sh` builds."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest


def needs(variable):
    """Marks a test as slow, and skips it where `variable` names no interpreter."""

    def mark(test):
        reason = f"{variable} is unset; run `source .ci/environments.sh`"
        return pytest.mark.slow(pytest.mark.skipif(variable not in os.environ, reason=reason)(test))

    return mark


def run_reference(variable, script, folder: Path, arrays, *arguments):
    """Gives `arrays` to `script INPUTS.npz OUTPUTS.npz ARGUMENTS...` and returns the arrays that it wrote."""
    inputs, outputs = folder / "inputs.npz", folder / "outputs.npz"
    np.savez(inputs, **arrays)
    command = [os.environ[variable], "-I", script, inputs, outputs, *arguments]  # -I: tfdefect cannot be imported
    result = subprocess.run(command, capture_output=True, text=True, cwd=folder, check=False)
    assert result.returncode == 0, result.stderr[-4000:]
    with np.load(outputs) as archive:
        return dict(archive)
