import random

import pytest

from tests.support.flights import numbered_flight, save
from tests.support.painted import predictor
from tfdefect.errors import UserError
from tfdefect.flight.inputs import list_sources


def listed(inputs):
    sources, root = list_sources(inputs)
    return [(source.name, source.content) for source in sources], root


@pytest.mark.parametrize("seed", range(10))
def test_a_list_stands_for_its_folder_however_it_was_saved(tmp_path, seed):
    draw, season = random.Random(seed), tmp_path / "season"
    files = [season / name for name in ("a/1.JPG", "a/1.DNG", "a/é #2.png", "b/c/3.mp4", "b/c/3.SRT", "b/log.MRK")]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    spellings = (str, lambda file: file.as_uri(), '"{}" '.format, lambda file: f"./{file.relative_to(tmp_path)}")
    lines = [draw.choice(spellings)(file) for file in [*files, draw.choice(files)]] + ["", "  "]
    text = draw.choice(["\n", "\r\n", "\r"]).join(draw.sample(lines, len(lines)))
    (tmp_path / "list.TXT").write_text(text, draw.choice(["utf-8", "utf-8-sig"]), newline="")
    assert listed(tmp_path / "list.TXT") == listed(season)
    assert [name for name, _ in listed(season)[0]] == ["a/1.JPG", "a/é #2.png", "b/c/3.mp4"]


def test_a_listed_folder_is_examined_and_a_missing_photo_gets_a_row(tmp_path):
    numbered_flight(tmp_path / "2027.01.08", 2)
    (tmp_path / "list.txt").write_text("2027.01.08\ngone.jpg")
    assert [(result.photo, result.status) for result in predictor().predict(tmp_path / "list.txt")] == [
        ("2027.01.08/00.png", "not recognised"),
        ("2027.01.08/01.png", "findings"),
        ("gone.jpg", "unreadable"),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"a.jpg\nb.jpg,1024", "list.txt:2: names no photo"),
        (b"a.jpg\nram://b/a.jpg", "list.txt:2: ram:// is not supported"),
        ("a.jpg".encode("utf-16"), "not UTF-8"),
        ("a.jpg".encode("utf-16-le"), "not UTF-8"),
        (b"\n", "lists no photo"),
    ],
)
def test_a_line_that_would_be_passed_over_is_refused(tmp_path, content, words):
    (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(UserError, match=words):
        list_sources(tmp_path / "list.txt")


@pytest.mark.parametrize("text", ["Windy.", "", "d41d8cd9  a.png"])
def test_notes_that_a_shell_puts_among_the_photos_stop_no_job(tmp_path, text):
    (tmp_path / "notes.txt").write_text(text)
    results = predictor().predict([save(tmp_path / "a.png"), tmp_path / "notes.txt"])
    assert [result.status for result in results] == ["not recognised", "unreadable"]


def test_a_list_may_span_buckets_but_not_kinds_of_storage(tmp_path):
    pytest.importorskip("s3fs", reason='needs ".[s3]"')
    (tmp_path / "list.txt").write_text("s3://north/a.jpg\ns3://south/a.jpg")
    assert [name for name, _ in listed(tmp_path / "list.txt")[0]] == ["north/a.jpg", "south/a.jpg"]
    with pytest.raises(UserError, match="several kinds of storage"):
        list_sources([tmp_path / "list.txt", save(tmp_path / "here/a.png")])
