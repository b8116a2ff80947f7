"""Peak memory of the driver of `tfdefect predict --ray local`, for a list of very many photos.

The driver does all that it does in a real job: it reads the list, has Ray schedule every batch and flight, and writes
the season's tables and index. The workers' part is a stand-in, which opens no photo and gives each one an insulator
and every tenth a defect.
"""

import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import tfdefect
from benchmarks.reporting import new_parser, report
from tfdefect.flight.results import DetectedObject, PhotoResult
from tfdefect.flight.season import parquet, running
from tfdefect.flight.season.flights import Flight
from tfdefect.flight.season.tasks import Examine, Finish
from tfdefect.media.position import Position
from tfdefect.verdicts import Status


class ExamineNothing(Examine):
    def __call__(self, batch: Flight) -> list[Flight]:
        return [batch._replace(files=b"")]


class FinishWithMadeUpRows(Finish):
    def __call__(self, flight: Flight) -> list[Flight]:
        insulator = DetectedObject(label=0, name="insulator", defect=False, score=0.9, box=(10, 10, 900, 400))
        broken = DetectedObject(label=1, name="broken", defect=True, score=0.8, box=(100, 100, 140, 150))
        shared = {"width": 5280, "height": 3956, "position": Position(latitude=48.1, longitude=11.5)}
        kinds = [(Status.FINDINGS, (insulator, broken))] + [(Status.NO_FINDINGS, (insulator,))] * 9
        results = [
            PhotoResult(photo=one.name, path=one.printable_path, status=status, detections=boxes, **shared)
            for number, one in enumerate(flight.sources())
            for status, boxes in [kinds[number % 10]]
        ]
        parquet.write_flight(self.out, flight, results)
        return [flight._replace(files=b"")]


def main() -> None:
    parser = new_parser(__doc__, "season-memory")
    parser.add_argument("--photos", type=int, default=2_000_000)
    parser.add_argument("--per-flight", type=int, default=1000)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        with (listing := Path(folder, "season.txt")).open("w") as file:
            for number in range(arguments.photos):
                flight = f"north-region/flight-{number // arguments.per_flight:05}/DCIM/100MEDIA"
                print(f"s3://line-inspection/2027/{flight}/DJI_2027{number:010}_Z.JPG", file=file)
        began = time.perf_counter()
        with patch.multiple(running, Examine=ExamineNothing, Finish=FinishWithMadeUpRows):
            season = tfdefect.predict_season("starter", listing, Path(folder, "out"))
        seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    row = {"photos": season.statuses.total(), "flights": len(season.flights), "seconds": seconds}
    report(arguments.out, [row | {"driver's peak, GB": peak / 1e9}])


if __name__ == "__main__":
    main()
