"""A season's tasks, run one after another in this process. `test_on_ray.py` has the real thing."""

import shutil
import subprocess
import sys
from functools import partial
from itertools import count
from unittest.mock import Mock

import pytest

from tests.support.flights import BROKEN, assert_same_tables, counting_predictor, rows, save, season, statuses
from tests.support.painted import dense, predictor
from tfdefect.api.predict import describe_job
from tfdefect.cli.main import main
from tfdefect.errors import UserError
from tfdefect.storage import filesystem

pandas, _ = (pytest.importorskip(name, reason='needs ".[ray]"') for name in ("pandas", "pyarrow"))

from tfdefect.flight.season import running, tasks  # noqa: E402
from tfdefect.flight.season.cluster import Resources  # noqa: E402
from tfdefect.flight.season.tasks import Examine  # noqa: E402


def in_turn(task, flights, *_):
    for flight in flights:
        task.require_reach()
        yield from task(flight)


def until_done(crashes, task, flights, *_):
    """As Ray does after a worker has died."""
    for flight in flights:
        while True:
            try:
                yield from task(flight)
                break
            except MemoryError:
                crashes.append(flight.name)


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    monkeypatch.setattr(running, "run_tasks", in_turn)
    monkeypatch.setattr(Resources, "count_workers", lambda self: 1)


@pytest.fixture
def photos(tmp_path):
    predictor().predict(season(tmp_path / "photos"), tmp_path / "plain")
    return tmp_path / "photos"


def run(photos, out, model=None, annotated=False, threshold=None):
    model = model or predictor()
    job = describe_job(model.metadata, None, threshold, "auto", 1)
    return running.run_season(lambda: model.detect, job, photos, str(out), annotated, Resources())


def assert_parquet_equals_csv(out):
    for table in ("photos", "detections", "defects"):
        stored = pandas.read_parquet(out / f"{table}.parquet").drop(columns=["flight", "image_id"], errors="ignore")
        written = pandas.read_csv(out / f"{table}.csv").drop(columns="image_id", errors="ignore")
        stored, written = (side.astype(object).fillna("").values.tolist() for side in (stored, written))
        assert stored == written


def test_a_season_has_the_rows_of_a_plain_job_and_a_folder_for_each_flight(photos, tmp_path):
    result = run(photos, out := tmp_path / "out")
    assert_same_tables(out, tmp_path / "plain")
    assert_parquet_equals_csv(out)
    index = [(row["flight"], row["photos"], row["findings"], row["unreadable"]) for row in rows(out / "flights.csv")]
    assert index == [("line 1", "6", "4", "0"), ("line 2", "20", "16", "2"), ("line 3/north", "6", "4", "0")]
    assert result.unexamined == 2 and "raw.dng: .dng files are not read" in repr(result)
    page = (out / "report.html").read_text()
    assert page.index(">line 2<") < page.index(">line 1<")
    for row in rows(out / "flights.csv"):
        assert f'href="{row["report"]}"' in page
        assert f"Inspection of {row['flight']}<" in (out / row["report"]).read_text()
    assert main(["data", "pick", str(out / result.flights[0].folder), "--out", str(tmp_path / "picked")]) == 0


def test_results_can_be_read_as_they_come_and_a_second_start_does_the_rest(photos, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(photos, out := photos / "out", counting_predictor(stop_after=6 + 12 + 2)[0])
    assert len(pandas.read_parquet(out / "photos.parquet")) == 6 + 12
    assert not (out / "photos.csv").exists()
    model, seen = counting_predictor()
    run(photos, out, model)
    assert len(seen) == 6 + 6
    assert_same_tables(out, tmp_path / "plain")
    assert_parquet_equals_csv(out)


@pytest.mark.parametrize("last_request", range(1, 60, 7))
def test_a_job_that_stops_at_any_write_ends_as_an_unbroken_one(photos, tmp_path, monkeypatch, last_request):
    numbers = count()

    def failing(operation):
        def request(*arguments):
            if not str(arguments[0]).endswith(".jpg") and next(numbers) >= last_request:
                raise UserError("The machine is gone.")
            return operation(*arguments)

        return request

    with monkeypatch.context() as patch, pytest.raises(UserError, match="gone"):
        for name in ("write", "upload", "remove"):
            patch.setattr(filesystem, name, failing(getattr(filesystem, name)))
        run(photos, tmp_path / "out")
    run(photos, tmp_path / "out")
    assert_same_tables(tmp_path / "out", tmp_path / "plain")
    assert_parquet_equals_csv(tmp_path / "out")


def test_a_batch_that_ran_twice_counts_once_and_one_that_failed_is_not_clean(photos, tmp_path, monkeypatch):
    def unreliable(task, flights, *_):
        return in_turn(task, [*flights[1:], *flights[1:]] if isinstance(task, Examine) else flights)

    with monkeypatch.context() as patch:
        patch.setattr(running, "run_tasks", unreliable)
        result = run(photos, out := tmp_path / "out")
    assert result.unexamined == 2 + 6
    assert statuses(out)["line 1/00.png"] == "not examined"
    assert len(rows(out / "photos.csv")) == 32
    run(photos, out)
    assert_same_tables(out, tmp_path / "plain")


def test_a_photo_that_keeps_crashing_its_worker_costs_no_other(photos, tmp_path, monkeypatch):
    save(photos / "line 1/02.png", (1, 0, 0, 8, 8, 0.8))
    crashes = []

    def crashing(images):
        if images[0, 0, 0].any():
            raise MemoryError
        return dense(images)

    monkeypatch.setattr(running, "run_tasks", partial(until_done, crashes))
    run(photos, tmp_path / "out", predictor(crashing, batch_size=1))
    assert crashes == ["line 1"] * 4
    assert statuses(tmp_path / "out") == statuses(tmp_path / "plain") | {"line 1/02.png": "unreadable"}
    assert list((tmp_path / "out").glob("flights/*/batches/*")) == []


@pytest.mark.parametrize(
    ("step", "words"), [("_detect", "loading the model"), ("write_summaries", "the flight line 1")]
)
def test_a_step_that_always_crashes_ends_the_job_and_blames_no_photo(photos, tmp_path, monkeypatch, step, words):
    crashes, crash = [], Mock(side_effect=MemoryError)
    with monkeypatch.context() as patch, pytest.raises(UserError, match=f"5 attempts failed while .*{words}"):
        patch.setattr(running, "run_tasks", partial(until_done, crashes))
        patch.setattr(*((Examine, step, property(crash)) if step == "_detect" else (tasks, step, crash)))
        run(photos, tmp_path / "out")
    assert len(crashes) == 5
    run(photos, tmp_path / "out")
    assert_same_tables(tmp_path / "out", tmp_path / "plain")


def test_unreadable_files_that_were_removed_lose_their_rows(photos, tmp_path):
    run(photos, tmp_path / "out")
    for name in ("=cut.jpg", "raw.dng"):
        (photos / "line 2/DCIM/101MEDIA" / name).unlink()
    assert run(photos, tmp_path / "out").unexamined == 0


def test_a_finished_season_takes_new_flights_changed_photos_and_annotated_copies(photos, tmp_path):
    result = run(photos, out := tmp_path / "out")
    untouched = out / result.flights[2].folder / "report.html"
    written = untouched.stat().st_mtime_ns
    save(photos / "line 0/a.png", BROKEN)
    save(photos / "line 1/00.png", BROKEN)
    model, seen = counting_predictor()
    run(photos, out, model)
    assert untouched.stat().st_mtime_ns == written
    run(photos, out, model, annotated=True)
    assert len(seen) == 2
    assert len(list(out.glob("flights/*/annotated/**/*.png.jpg"))) == 19
    predictor().predict(photos, tmp_path / "again")
    assert_same_tables(out, tmp_path / "again")


def test_another_job_is_refused_and_nothing_is_erased(photos, tmp_path):
    run(photos, out := tmp_path / "out")
    with pytest.raises(UserError, match="these differ: thresholds"):
        run(photos, out, threshold=0.9)
    with pytest.raises(UserError, match="started without --ray"):
        run(photos, tmp_path / "plain")
    with pytest.raises(UserError, match="holds a job on Ray"):
        predictor().predict(photos, out)
    save(photos / "line 1/01.png")
    with pytest.raises(UserError, match="another flight"):
        run(photos, out)
    shutil.rmtree(photos / "line 1")
    with pytest.raises(UserError, match="includes line 1, which is not among"):
        run(photos, out)
    assert_same_tables(out, tmp_path / "plain")


def test_a_worker_that_cannot_see_the_folders_refuses_to_work(tmp_path):
    job = describe_job(predictor().metadata, None, None, "auto", 1).model_copy(update={"root": str(tmp_path / "in")})
    task = Examine(job, str(tmp_path), load_model=None)
    with pytest.raises(UserError, match="a folder that every node has mounted"):
        task.require_reach()
    (tmp_path / "tfdefect-season.json").touch()
    with pytest.raises(UserError, match="must have the photos at that path"):
        task.require_reach()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--ray local --shard 1/2", "Leave out --shard"),
        ("--worker-gpus 1", "need --ray"),
        ("--ray local --worker-cpus 0", "1 or more CPUs"),
        ("--ray ray://127.0.0.1:10001", "--ray takes local, auto"),
    ],
)
def test_bad_options(options, words, tmp_path, capsys):
    pytest.importorskip("ray", reason='needs ".[ray]"')
    assert main(["predict", "starter", str(tmp_path), "--out", str(tmp_path / "out"), *options.split()]) == 2
    assert words in capsys.readouterr().err


def test_a_plain_job_imports_nothing_of_ray(photos):
    job = f"predictor().predict({str(photos)!r}, {str(photos / 'out')!r})"
    imports = "import sys, tfdefect.cli.predict; from tests.support.painted import predictor"
    check = "assert not {'ray', 'pyarrow', 'fsspec'} & sys.modules.keys()"
    assert subprocess.run([sys.executable, "-c", f"{imports}; {job}; {check}"]).returncode == 0
