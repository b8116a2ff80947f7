"""A run that is as small as one can be: twelve scenes of 64×64 pixels, three steps an epoch."""

import numpy as np

from tfdefect.training.checkpoints import list_checkpoints, read_checkpoint

STEPS_PER_EPOCH = 3
SETTINGS = {
    "model.size": 64,
    "model.neck_width": 8,
    "model.head_width": 16,
    "train.batch_size": 4,
    "tiles.train": False,
    "machine.precision": "float32",
    "machine.xla": False,
}


def command_line(data, out, settings=()):
    pairs = [f"{key}={value}" for key, value in (SETTINGS | dict(settings)).items()]
    return ["--data", str(data), "--model", "demo", "--out", str(out), "--set", *pairs]


def assert_same_state(first, second):
    """Bit for bit: the weights, their average, the best ones, the optimiser, and the history but for its clock."""
    (arrays, progress), (other_arrays, other_progress) = (
        read_checkpoint(list_checkpoints(run / "checkpoints")[0]) for run in (first, second)
    )
    for timed in (progress, other_progress, *progress["history"], *other_progress["history"]):
        del timed["seconds"]
    assert progress == other_progress
    assert arrays.keys() == other_arrays.keys()
    assert [name for name in arrays if arrays[name].tobytes() != other_arrays[name].tobytes()] == []
    assert all(np.isfinite(array).all() for array in arrays.values())
