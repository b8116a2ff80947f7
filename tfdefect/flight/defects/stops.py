"""Grouping photos by place and time into stops, such as towers."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from tfdefect.flight.results import PhotoResult
from tfdefect.media.position import Position

STOP_RADIUS = 40  # metres from the mean of a stop's positions
STOP_GAP = 120  # seconds between photos without a position
EARTH_RADIUS = 6_371_000


def to_metres(positions: Sequence[Position]) -> np.ndarray:
    """[N,3] points on the globe, whose distances hold anywhere. NaN where there is no position."""
    north, east = np.radians(np.array([(one.latitude, one.longitude) for one in positions], float).reshape(-1, 2)).T
    return EARTH_RADIUS * np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=1)


def find_stops(results: Sequence[PhotoResult]) -> list[int | None]:
    """Each one's stop, numbered from 1 in the order flown; None without a position or a time.

    A return to a place joins its stop. Photos come before frames, so that a video's approach does not shift a stop.
    """
    times, points = [result.position.time for result in results], to_metres([result.position for result in results])
    flown = sorted(range(len(results)), key=lambda index: (times[index] is None, times[index] or ""))
    groups: dict[int, object] = {}
    centres, counts = np.zeros((len(results), 3)), list[int]()
    last_time, bursts = None, 0
    for index in sorted(flown, key=lambda index: results[index].frame is not None):
        if np.isfinite(point := points[index]).all():
            stop = len(counts) - 1
            if stop < 0 or np.linalg.norm(centres[stop] - point) > STOP_RADIUS / 2:
                distances = np.linalg.norm(centres[: len(counts)] - point, axis=1)
                stop = int(np.argmin([*distances, STOP_RADIUS]))
                counts += [0] * (stop == len(counts))
            counts[stop] += 1
            centres[stop] += (point - centres[stop]) / counts[stop]
            groups[index] = stop
        elif text := times[index]:
            time = datetime.fromisoformat(text).replace(tzinfo=None)
            bursts += last_time is None or abs((time - last_time).total_seconds()) > STOP_GAP
            groups[index], last_time = f"burst {bursts}", time
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups[i] for i in flown if i in groups), 1)}
    return [numbers.get(groups.get(index)) for index in range(len(results))]
