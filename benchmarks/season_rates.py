"""Photos a second of `tfdefect predict`: on Ray against a plain job, and on a bucket against the local disk.

Each flight is a copy of PHOTOS, and each job writes all its outputs. Start-up is set aside by subtracting the time of
the same command on two flights of two photos. The bucket is SeaweedFS on loopback, behind a proxy that delays every
request. As a real store takes none of the job's cores, one pair of rows gives the job one core and the store another.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.reporting import new_parser, report
from tests.support import servers
from tfdefect.flight.inputs import list_sources


class Setup(NamedTuple):
    cores: int
    on_bucket: bool
    on_ray: bool

    @property
    def reference(self) -> Setup:
        return self._replace(on_bucket=False) if self.on_bucket else self._replace(on_ray=False)


SETUPS = {
    "ray": [Setup(2, False, False), Setup(2, False, True)],
    "bucket": [Setup(1, False, False), Setup(1, True, False)],
    "both": [Setup(2, False, True), Setup(2, True, True)],
}


def write_season(folder: Path, photos: list[Path], flights: int) -> None:
    for flight in range(flights):
        (folder / f"flight-{flight}").mkdir(parents=True)
        for number, photo in enumerate(photos):
            shutil.copyfile(photo, folder / f"flight-{flight}" / f"{number:05}{photo.suffix}")


def main() -> None:
    parser = new_parser(__doc__, "season-rates")
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("photos", metavar="PHOTOS", help="a folder of photos")
    parser.add_argument("--tiles", default="auto", help="off is the hard case, as it leaves the least to hide behind")
    parser.add_argument("--flights", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--delay", type=float, default=0.05, help="seconds added to each request")
    parser.add_argument("--compare", nargs="+", choices=SETUPS, default=list(SETUPS))
    arguments = parser.parse_args()
    photos = [source.path for source in list_sources(arguments.photos)[0] if source.path]
    setups = list(dict.fromkeys(setup for name in arguments.compare for setup in SETUPS[name]))
    cores, numbers = [str(core) for core in sorted(os.sched_getaffinity(0))[:2]], count()
    with ExitStack() as stack:
        disk, store_core = Path(stack.enter_context(TemporaryDirectory())), ["taskset", "-c", cores[1]]
        write_season(disk / "small", photos[:2], 2)
        write_season(disk / "large", photos, arguments.flights)
        if any(setup.on_bucket for setup in setups):
            port = stack.enter_context(servers.s3_server(store_core))
            os.environ.update(servers.s3_environment(port))
            servers.create_bucket("season")
            servers.upload_folder(disk, "s3://season")
            delayed = stack.enter_context(servers.s3_proxy(port, arguments.delay, prefix=store_core))
            os.environ.update(servers.s3_environment(delayed))

        def seconds(setup: Setup, size: str) -> float:
            home = "s3://season" if setup.on_bucket else disk
            command = ["taskset", "-c", ",".join(cores[: setup.cores]), sys.executable, "-m", "tfdefect", "predict"]
            command += [arguments.model, f"{home}/{size}", "--out", f"{home}/out-{next(numbers)}"]
            command += ["--tiles", arguments.tiles]
            began = time.perf_counter()
            subprocess.run(command + ["--ray", "local"] * setup.on_ray, check=True, capture_output=True)
            taken = time.perf_counter() - began
            print(f"{setup}, {size}: {taken:.1f} s", file=sys.stderr)
            return taken

        for setup in setups:
            seconds(setup, "small")  # converts the model, if it needs that
        timings = {setup: [] for setup in setups}
        for setup in setups * arguments.repeats:
            timings[setup].append((seconds(setup, "small"), seconds(setup, "large")))

    extra = len(photos) * arguments.flights - 4
    rates = {setup: [extra / (large - small) for small, large in pairs] for setup, pairs in timings.items()}
    rows = []
    for setup in setups:
        shares = [ours / theirs for ours, theirs in zip(rates[setup], rates.get(setup.reference, []), strict=False)]
        spread = f"{statistics.median(shares):.2f} ({min(shares):.2f} to {max(shares):.2f})" if shares else None
        rows.append(
            {
                "job": "--ray local" if setup.on_ray else "plain",
                "storage": "bucket" if setup.on_bucket else "disk",
                "cores": setup.cores,
                "start-up, s": statistics.median(small for small, _ in timings[setup]),
                "photos/s": statistics.median(rates[setup]),
                "share of its reference": None if setup == setup.reference else spread,
            }
        )
    note = "A bucket's reference is the same job on the disk; that of Ray on the disk is the plain job."
    report(arguments.out, rows, f"{arguments.flights} flights of {len(photos)} photos. {note}")


if __name__ == "__main__":
    main()
