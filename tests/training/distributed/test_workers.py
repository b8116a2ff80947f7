"""Two real processes on loopback."""

import json
import os
import signal
import socket
from contextlib import ExitStack
from functools import partial

import pytest

import tfdefect
from tests.support.processes import alone, side_by_side, train_command, use_two_cpu_devices
from tests.support.sabotage import Sabotage
from tests.support.small_run import assert_same_state, command_line
from tfdefect.training.checkpoints import list_checkpoints

pytestmark = pytest.mark.slow

RUN = {"train.epochs": 4, "train.validate_every": 4, "machine.checkpoint_minutes": 0}


def join_as(index, ports):
    cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})


def pair(folder, chiefs, others, *on_the_other):
    with ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2)]
    chief, other = side_by_side(
        folder,
        (train_command, chiefs, partial(join_as, 0, ports)),
        (train_command, others, partial(join_as, 1, ports), *on_the_other),
    )
    assert "Traceback" not in chief.output + other.output, chief.output + other.output
    return chief, other


def test_two_workers_survive_a_kill_and_a_sigterm_and_end_as_two_local_devices(scenes, tmp_path):
    run, unused = tmp_path / "run", tmp_path / "another-machine"
    chief, other = pair(
        tmp_path, command_line(scenes, run, RUN), command_line(scenes, unused, RUN), Sabotage("step", 4)
    )
    assert (chief.code, other.code) == (2, -signal.SIGKILL), chief.output
    assert "Another worker has stopped" in chief.output and "--resume" in chief.output

    resume = [["--out", str(folder), "--resume"] for folder in (run, unused)]
    chief, other = pair(tmp_path, *resume, Sabotage("step", 7, signal=signal.SIGTERM))
    assert (chief.code, other.code) == (130, 130), chief.output + other.output
    for ended in (chief, other):
        assert "Resuming after step 4." in ended.output and "saved after step 9." in ended.output
    assert list_checkpoints(run / "checkpoints")[0].name == "step-000000009.safetensors"

    chief, other = pair(tmp_path, *resume)
    assert (chief.code, other.code) == (0, 0), chief.output + other.output
    assert not unused.exists()
    assert len(tfdefect.load(run).metadata.classes) == 4

    # The same result is possible only if each worker read its own half of every batch.
    local = alone(tmp_path, train_command, command_line(scenes, tmp_path / "local", RUN), use_two_cpu_devices)
    assert local.code == 0 and "on 2 × CPU" in local.output, local.output
    assert_same_state(run, tmp_path / "local")


def test_a_worker_with_other_settings_is_refused_and_the_chief_does_not_wait_for_it(scenes, tmp_path):
    chiefs, others = (command_line(scenes, tmp_path / "run", {"train.seed": seed}) for seed in (0, 1))
    chief, other = pair(tmp_path, chiefs, others)
    assert (chief.code, other.code) == (2, 2), chief.output + other.output
    assert "train.seed was 0, now 1" in other.output
    assert "Another worker has stopped" in chief.output


def test_a_port_that_is_taken_is_reported(scenes, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.create_server(("127.0.0.1", 0)) as other:
        join = partial(join_as, 0, [server.getsockname()[1] for server in (taken, other)])
        ended = alone(tmp_path, train_command, command_line(scenes, tmp_path / "run"), join)
    assert ended.code == 2 and "could not be joined" in ended.output, ended.output
