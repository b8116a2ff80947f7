"""`kill -9` loses nothing. TFDEFECT_KILLS=20 runs the long form."""

import json
import os
import random
import shutil
import signal
from functools import partial

import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfdefect
from tests.support import servers
from tests.support.processes import alone, set_environment, train_command
from tests.support.sabotage import Sabotage
from tests.support.small_run import STEPS_PER_EPOCH, assert_same_state, command_line
from tfdefect.run_folder import RunFolder

KILLS = int(os.environ.get("TFDEFECT_KILLS", "4"))
EPOCHS = max(KILLS, 5)
FROZEN_EPOCHS = 2
BOUNDARY, STEPS = FROZEN_EPOCHS * STEPS_PER_EPOCH, EPOCHS * STEPS_PER_EPOCH
RUN = {"train.epochs": EPOCHS, "train.frozen_share": FROZEN_EPOCHS / EPOCHS, "train.validate_every": 1}


def moments(count):
    """Four that every form has, in order of time with `count` - 4 drawn ones."""
    draw = random.Random(0)
    kinds = ("step", "validation", "half a checkpoint", "step", "history", "pruning")
    steps = sorted(draw.randrange(BOUNDARY + 1, STEPS - 3 * STEPS_PER_EPOCH) for _ in range(count - 5))
    drawn = [Sabotage(kinds[n % len(kinds)], step, delay=draw.uniform(0, 0.02)) for n, step in enumerate(steps)]
    drawn = [Sabotage(kill.moment, kill.step) if kill.moment != "step" else kill for kill in drawn]
    first = [Sabotage("set-up"), Sabotage("half a checkpoint", 3), Sabotage("step", BOUNDARY)]
    return [*first, *drawn, Sabotage("export"), Sabotage("report")][: max(count, 4)]


@pytest.fixture(scope="module")
def unbroken(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    ended = alone(folder, train_command, command_line(scenes, folder / "run", RUN))
    assert ended.code == 0, ended.output
    return folder / "run"


@pytest.mark.slow
def test_a_run_that_is_killed_and_moved_ends_as_an_unbroken_one(scenes, unbroken, tmp_path):
    broken, data = tmp_path / "broken", shutil.copytree(scenes, tmp_path / "data")
    for number, kill in enumerate(moments(KILLS)):
        # Where it saves only at the ends of epochs, the next process has steps to take again.
        minutes = 5 if number > 2 and kill.moment in ("validation", "history") else 0
        arguments = command_line(data, broken, RUN | {"machine.checkpoint_minutes": minutes})
        ended = alone(tmp_path, train_command, [*arguments, *["--resume"] * bool(number)], kill)
        assert ended.code == -signal.SIGKILL, (kill, ended.output)
        print(*(line for line in ended.output.splitlines() if line.startswith("Sabotage")))
        if number == 2:
            assert "Resuming after step 3." in ended.output and f"step at step {BOUNDARY}." in ended.output
        if kill.moment == "export":
            assert not RunFolder(broken).saved_model.exists()

    moved, moved_data = broken.rename(tmp_path / "moved"), data.rename(tmp_path / "moved-data")
    ended = alone(tmp_path, train_command, ["--out", str(moved), "--resume", "--data", str(moved_data)])
    assert ended.code == 0, ended.output

    assert_same_run(unbroken, moved)


@pytest.mark.slow
def test_a_run_that_is_killed_resumes_from_its_bucket_on_another_machine(scenes, unbroken, bucket, s3_port, tmp_path):
    data, run = servers.upload_folder(scenes, f"{bucket}/data"), f"{bucket}/run"
    with servers.s3_proxy(s3_port, fail_one_in=20) as port:

        def train_on(machine, arguments, *sabotage):
            environment = servers.s3_environment(port) | {"TFDEFECT_CACHE": str(tmp_path / machine)}
            return alone(tmp_path, train_command, arguments, partial(set_environment, environment), *sabotage)

        arguments = command_line(data, run, RUN | {"machine.checkpoint_minutes": 0})
        ended = train_on("first", arguments, Sabotage("step", BOUNDARY + 1))
        assert ended.code == -signal.SIGKILL, ended.output
        shutil.rmtree(tmp_path / "first")
        assert f"{run} already holds a run" in train_on("second", arguments).output
        ended = train_on("second", ["--out", run, "--resume", "--set", "machine.checkpoint_minutes=5"])
    assert ended.code == 0, ended.output
    assert f"Resuming after step {BOUNDARY + 1}." in ended.output and f"SavedModel: {run}/saved_model" in ended.output
    assert_same_run(unbroken, copy := servers.download_folder(run, tmp_path / "copy"))
    assert len(list((copy / "checkpoints").iterdir())) == 2
    assert tfdefect.evaluate(run, run).metrics["map50"] == json.loads((copy / "metrics.json").read_text())["map50"]


def assert_same_run(unbroken, moved):
    assert_same_state(unbroken, moved)
    for name in ("best.keras", "last.keras"):
        expected, found = (keras.saving.load_model(run / name).get_weights() for run in (unbroken, moved))
        assert all(map(np.array_equal, expected, found, strict=True))
    expected, found = (json.loads((run / "metrics.json").read_text()) for run in (unbroken, moved))
    assert found == expected
    epochs = list(range(1, EPOCHS + 1))
    assert [int(row["epoch"]) for row in RunFolder(moved).read_history()] == epochs
    assert [event.step for event in EventAccumulator(str(moved / "tensorboard")).Reload().Scalars("loss")] == epochs
    assert list(moved.rglob(".partial-*")) == []
