import random

import pytest

from tfdefect.flight.season import flights
from tfdefect.flight.season.flights import group_flights, make_batches
from tfdefect.flight.sources import MediaSource
from tfdefect.storage.filesystem import Stat


def sources(*names):
    return [MediaSource(name, f"s3://b/{name}", Stat(1, "tag")) for name in sorted(names)]


def names_by_flight(found):
    return {flight.name: [source.name for source in flight.sources()] for flight in found}


def test_a_flight_is_a_folder_with_its_cameras_subfolders():
    expected = {
        "2027": ["1.jpg"],
        "20270108": ["20270108/1.jpg"],
        "<é>": ["<é>/1.jpg"],
        "a b": ["a b/1.jpg"],
        "a": ["a/101_PANA/1.jpg", "a/DCIM/100MEDIA/1.jpg"],
        "a/b": ["a/b/1.jpg"],
    }
    found, _ = group_flights(sources(*(name for names in expected.values() for name in names)), "2027", {})
    assert names_by_flight(found) == expected
    assert len({flight.folder for flight in found}) == len(expected)
    assert all(flight.folder.replace("-", "").isalnum() and flight.folder.isascii() for flight in found)
    assert found[0].sources()[0].stat == (1, "tag")


def test_a_large_folder_is_divided_and_new_files_move_no_old_one(monkeypatch):
    monkeypatch.setattr(flights, "MAX_FLIGHT_FILES", 2)
    first, divisions = group_flights(sources("b", "c", "d"), "all", {})
    assert names_by_flight(first) == {"all, part 1": ["b", "c"], "all, part 2": ["d"]}
    second, _ = group_flights(sources("a", "b", "c", "d", "e"), "all", divisions)
    assert names_by_flight(second) == {"all, part 1": ["a", "b", "c"], "all, part 2": ["d", "e"]}


@pytest.mark.parametrize("seed", range(10))
def test_batches_hold_each_file_once_and_a_video_alone(seed):
    draw = random.Random(seed)
    names = [f"{draw.randrange(4)}/{n}.{draw.choice(['jpg'] * 30 + ['mp4'])}" for n in range(draw.randrange(1, 3000))]
    found, _ = group_flights(sources(*names), "", {})
    batches = [(batch.name, batch.sources()) for batch in make_batches(found, draw.randint(1, 8))]
    assert sorted(source.name for _, batch in batches for source in batch) == sorted(names)
    for flight, batch in batches:
        assert 1 <= len(batch) <= (1 if any(source.is_video for source in batch) else 128)
        assert {source.name.partition("/")[0] for source in batch} == {flight}
