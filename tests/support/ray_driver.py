"""`python -m tests.support.ray_driver ADDRESS PHOTOS OUT NOTES`: the painted model on Ray, leaving notes of its work.

In the folder NOTES, `loads` gets a line for each model that is loaded and `seen` one for each picture. Workers wait at
their tenth picture while `hold` exists, and say so in `held`. A picture whose corner is white crashes its worker.
"""

import os
import sys
import time
from itertools import count
from pathlib import Path

from tests.support.painted import MODEL, dense, predictor
from tfdefect.api.predict import describe_job
from tfdefect.flight.season.cluster import choose_resources, connect
from tfdefect.flight.season.running import run_season


def main(address, photos, out, notes):
    def note(name):
        with Path(notes, name).open("a") as file:
            file.write(f"{os.getpid()} GPU={os.environ['CUDA_VISIBLE_DEVICES']} CPUs={os.process_cpu_count()}\n")

    def load_model():
        note("loads")
        numbers = count(1)

        def run(images):
            note("seen")
            if images[0, 0, 0, 0] == 255:
                os._exit(1)
            if next(numbers) == 10 and Path(notes, "hold").exists():
                note("held")
                while Path(notes, "hold").exists():
                    time.sleep(0.05)
            return dense(images)

        return predictor(run, batch_size=1).detect

    with connect(address):
        job = describe_job(MODEL, None, None, "auto", 1)
        print(run_season(load_model, job, photos, out, False, choose_resources(None, None, can_use_gpu=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
