"""Resident memory of `train.py` over ten times the epochs, and at ten times the photos. Linux only.

python benchmarks/training_memory.py [--photos 40] [--epochs 5] [--side 256] [--cache-megabytes 8]
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tfdefect.datasets.demo import write_demo_scenes

FACTOR = 10


def resident_megabytes(process: int) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


def memory_by_epoch(photos: int, epochs: int, side: int, cache_megabytes: int) -> list[float]:
    """Megabytes after each epoch of a run that validates and may save after every one."""
    with tempfile.TemporaryDirectory() as folder:
        data = write_demo_scenes(Path(folder, "data"), train=photos, val=4, test=0, size=(side, side))
        settings = [f"model.size={side}", f"machine.cache_megabytes={cache_megabytes}", "train.validate_every=1"]
        # It is given more epochs than are watched, so that no reading falls into the export.
        command = [sys.executable, "-m", "tfdefect", "train", "--data", str(data), "--out", f"{folder}/run"]
        command += ["--model", "demo", "--epochs", str(100 * epochs), "--set", "train.rate=1e-4", *settings]
        readings, output = [], ""
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                for line in process.stderr or ():
                    output += line
                    if re.match(r"Epoch \d+ of", line):
                        readings.append(resident_megabytes(process.pid))
                    if len(readings) == epochs:
                        return readings
            finally:
                process.kill()
    raise RuntimeError(f"Training ended early:\n{output}")


def measure(photos: int, epochs: int, side: int, cache_megabytes: int) -> dict[tuple[int, int], float]:
    """Megabytes by (photos, epochs). Each is the most seen up to then."""
    long = memory_by_epoch(photos, FACTOR * epochs, side, cache_megabytes)
    large = memory_by_epoch(FACTOR * photos, epochs, side, cache_megabytes)
    return {
        (photos, epochs): max(long[:epochs]),
        (photos, FACTOR * epochs): max(long),
        (FACTOR * photos, epochs): max(large),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"photos": 40, "epochs": 5, "side": 256, "cache-megabytes": 8}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    print("| Photos | Decoded (MB) | Epochs | Resident memory (MB) |\n| --- | --- | --- | --- |")
    for (photos, epochs), megabytes in measure(**vars(arguments)).items():
        print(f"| {photos} | {photos * arguments.side**2 * 3 / 2**20:.0f} | {epochs} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
