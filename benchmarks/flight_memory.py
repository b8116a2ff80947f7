"""Peak memory of `tfdefect predict` on a small flight and on one ten times its size.

The flights repeat the photos of a folder under new names. Small photos and a small model are the hard case, as they
leave the least to hide growth behind. Each job runs in a process of its own and writes all its outputs.
"""

import os
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

from benchmarks.reporting import new_parser, report
from tfdefect.flight.inputs import list_sources


def measure(model: Path, samples: list[Path], count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        flight, out = Path(scratch, "flight"), Path(scratch, "out")
        flight.mkdir()
        for number, sample in zip(range(count), cycle(samples)):
            (flight / f"{number:06}{sample.suffix}").symlink_to(sample)
        command = [sys.executable, "-m", "tfdefect", "predict", model, flight, "--out", out]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
            _, status, usage = os.wait4(job.pid, 0)
        if status:
            raise SystemExit("The job failed.")
        detections = (out / "detections.csv").read_bytes().count(b"\n") - 1
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"photos": count, "detections": detections, "CPU seconds": usage.ru_utime + usage.ru_stime, "peak MiB": peak}


def main() -> None:
    parser = new_parser(__doc__, "flight-memory")
    parser.add_argument("model", type=Path, metavar="MODEL", help="an export: a run's first use also converts it")
    parser.add_argument("photos", type=Path, metavar="PHOTOS", help="a folder of photos to repeat")
    parser.add_argument("--counts", type=int, nargs="+", default=[500, 5000])
    arguments = parser.parse_args()
    samples = [source.path for source in list_sources(arguments.photos)[0] if source.path]
    rows = [measure(arguments.model, samples, count) for count in arguments.counts]
    report(arguments.out, [row | {"growth, %": 100 * (row["peak MiB"] / rows[0]["peak MiB"] - 1)} for row in rows])


if __name__ == "__main__":
    main()
