"""Signals that a training process sends to itself, at a chosen moment."""

import os
import signal
import threading
from dataclasses import dataclass

from tfdefect import files
from tfdefect.training import checkpoints, history, loop, run_record, trainer
from tfdefect.training.step import TrainStep
from tfdefect.training.validation import Validator

# The function that is called at each kind of moment.
MOMENTS = {
    "set-up": (run_record, "RunRecord"),  # the settings are written, the record is not
    "step": (TrainStep, "__call__"),
    "half a checkpoint": (files, "flush"),
    "pruning": (checkpoints, "list_checkpoints"),
    "validation": (Validator, "detect"),
    "history": (history.History, "_append_events"),
    "export": (files, "flush"),
    "report": (trainer, "write_evaluation"),
}
TORN = {"half a checkpoint": "*.safetensors", "export": "saved_model.pb"}  # the file that is left half written


@dataclass(frozen=True)
class Sabotage:
    moment: str
    step: int = 0  # not before this many steps are behind
    delay: float = 0.0  # seconds into the call; if it returns sooner, then at its end
    signal: int = signal.SIGKILL

    def __call__(self):
        owner, name = MOMENTS[self.moment]
        original, step_inputs, begun = getattr(owner, name), loop.step_inputs, [0]

        def watched(*arguments):
            for batches, settings in step_inputs(*arguments):
                begun.append(int(settings.seed[1]))
                yield batches, settings

        def sabotaged(*arguments, **keywords):
            if begun[-1] < self.step:
                return original(*arguments, **keywords)
            if self.moment in TORN:
                if not arguments[0].match(TORN[self.moment]):
                    return original(*arguments, **keywords)
                os.truncate(arguments[0], arguments[0].stat().st_size // 2)
            setattr(owner, name, original)
            print(f"Sabotage: {self.moment} at step {begun[-1]}.", flush=True)
            timer = threading.Timer(self.delay, os.kill, (os.getpid(), self.signal))
            timer.start()
            if not self.delay:
                timer.join()
            result = original(*arguments, **keywords)
            timer.join()
            return result

        loop.step_inputs = watched
        setattr(owner, name, sabotaged)
