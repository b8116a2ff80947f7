"""Training in other processes. They are forked from one that has imported TensorFlow, which saves seconds on each."""

import multiprocessing
import os
from contextlib import ExitStack
from typing import NamedTuple

from tfdefect.startup import start_tensorflow

start_tensorflow()

import tensorflow as tf  # noqa: E402

import tfdefect.training.trainer  # noqa: E402, F401
from tfdefect.cli.main import run_command  # noqa: E402

HANG_SECONDS = 1200

forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload([__name__])


class Ended(NamedTuple):
    code: int
    output: str


def side_by_side(folder, *calls):
    """Run each `(function, *arguments)` in a process of its own, all at once. What it returns is the exit code."""
    logs = [folder / f"process-{number}.log" for number in range(len(calls))]
    processes = [forks.Process(target=_logged, args=(log, *call)) for log, call in zip(logs, calls, strict=True)]
    with ExitStack() as stack:
        for process in processes:
            process.start()
            stack.callback(process.kill)
        for process in processes:
            process.join(HANG_SECONDS)
        return [Ended(process.exitcode, log.read_text()) for process, log in zip(processes, logs, strict=True)]


def alone(folder, *call):
    return side_by_side(folder, call)[0]


def train_command(arguments, *preparations):
    """`train.py`, after each of `preparations` has been called."""
    for prepare in preparations:
        prepare()
    return run_command("train", arguments)


def set_environment(variables):
    os.environ.update(variables)


def use_two_cpu_devices():
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


def _logged(log, function, *arguments):
    tf.config.set_visible_devices([], "GPU")  # only a CPU repeats itself bit for bit
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    raise SystemExit(function(*arguments))
