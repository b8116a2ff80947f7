"""On a Ray head with two worker nodes, and a real S3 server."""

import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from PIL import Image

import tfdefect
from tests.support import servers
from tests.support.flights import assert_same_tables, rows, season, statuses
from tests.support.painted import predictor
from tests.support.servers import download_folder, upload_folder, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("ray"), reason='needs ".[ray]"')]

pandas = pytest.importorskip("pandas", reason='needs ".[ray]"')

PHOTOS = 20  # of each flight
PICTURES = 3 * PHOTOS + 12


@pytest.fixture(scope="module")
def flaky_port(s3_port):
    with servers.s3_proxy(s3_port, fail_one_in=20) as port:
        yield port


@pytest.fixture(scope="module")
def cluster(flaky_port):
    """All that it asks of the store goes through the failing proxy."""
    with servers.RayCluster(servers.s3_environment(flaky_port)) as started:
        started.start_head()
        started.nodes = [started.start_node(), started.start_node()]
        yield started


@pytest.fixture
def job(cluster, bucket, tmp_path):
    """Starts a driver, from bucket to bucket."""
    predictor().predict(season(tmp_path / "photos", PHOTOS), tmp_path / "plain")
    photos, out = upload_folder(tmp_path / "photos", f"{bucket}/photos"), f"{bucket}/out"

    @contextmanager
    def driver():
        command = [sys.executable, "-m", "tests.support.ray_driver", cluster.address, photos, out, tmp_path]
        with servers.running(command, tmp_path / "log", **cluster.environment) as process:
            yield process

    return driver


def notes(folder, name):
    return (folder / name).read_text().splitlines() if (folder / name).exists() else []


def assert_ends_as_a_plain_job(driver, bucket, tmp_path):
    assert driver.wait(600) == 0, (tmp_path / "log").read_text()
    out = download_folder(f"{bucket}/out", tmp_path / "out")
    assert_same_tables(out, tmp_path / "plain")
    assert sorted(pandas.read_parquet(out / "photos.parquet").photo) == [
        row["photo"] for row in rows(out / "photos.csv")
    ]
    written = [file.read_bytes() for file in (tmp_path / "log", *out.rglob("*")) if file.is_file()]
    assert not any(key.encode() in content for key in (servers.ACCESS_KEY, servers.SECRET_KEY) for content in written)


def test_after_the_driver_is_killed_the_next_does_only_what_is_left(job, bucket, tmp_path, flaky_port):
    (tmp_path / "hold").touch()
    with job():
        wait_until(lambda: len(notes(tmp_path, "held")) == 2, 300)
    for worker in notes(tmp_path, "held"):
        wait_until(lambda worker=worker: not Path("/proc", worker.split()[0]).exists())
    done = len(pandas.read_parquet(download_folder(f"{bucket}/out", tmp_path / "half") / "photos.parquet"))
    for name in ("hold", "seen", "loads"):
        (tmp_path / name).unlink()
    with job() as driver:
        assert_ends_as_a_plain_job(driver, bucket, tmp_path)
    assert 0 < PICTURES - len(notes(tmp_path, "seen")) <= done
    loads = notes(tmp_path, "loads")
    assert len(set(loads)) == len(loads) <= 2
    assert all(line.endswith("GPU= CPUs=1") for line in loads)
    with build_opener(ProxyHandler({})).open(f"http://{servers.HOST}:{flaky_port}/failures") as answer:
        assert int(answer.read()) >= 8


def test_a_lost_node_costs_only_its_batch(job, cluster, bucket, tmp_path):
    (tmp_path / "hold").touch()
    with job() as driver:
        wait_until(lambda: len(notes(tmp_path, "held")) == 2, 300)
        servers.kill_tree(cluster.nodes.pop())
        (tmp_path / "hold").unlink()
        assert_ends_as_a_plain_job(driver, bucket, tmp_path)
    assert PICTURES < len(notes(tmp_path, "seen")) <= PICTURES + 10


def test_a_gpu_gets_a_worker_and_a_photo_that_crashes_it_is_a_row(cluster, tmp_path):
    """The GPU is only a number that Ray is told."""
    (tmp_path / "photos").mkdir()
    for name, colour in (("a.png", "black"), ("b.png", "white")):
        Image.new("RGB", (96, 64), colour).save(tmp_path / "photos" / name)
    node = cluster.start_node(cpus=2, gpus=1)
    command = [sys.executable, "-m", "tests.support.ray_driver", cluster.address, "photos", tmp_path / "out", tmp_path]
    subprocess.run(command, cwd=tmp_path, env=os.environ | cluster.environment, check=True, timeout=600)
    servers.kill_tree(node)
    assert statuses(tmp_path / "out") == {"a.png": "not recognised", "b.png": "unreadable"}
    assert {line.partition(" ")[2] for line in notes(tmp_path, "loads")} == {"GPU=0 CPUs=2"}


def test_the_command_starts_ray_and_runs_a_model_from_a_bucket(bucket, squares_run, squares_data, tmp_path):
    run = upload_folder(squares_run, f"{bucket}/run")
    command = [
        sys.executable,
        "-m",
        "tfdefect",
        "predict",
        run,
        squares_data,
        "--out",
        tmp_path / "out",
        "--ray",
        "local",
    ]
    done = subprocess.run(
        command, env=os.environ | {"HOME": str(tmp_path)}, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert "8 defect(s), and 0 to review, in 2 flight(s)." in done.stdout
    assert "Traceback" not in done.stderr and "Warning" not in done.stderr
    tfdefect.load(run, fastest=True).predict(squares_data, tmp_path / "plain")
    assert_same_tables(tmp_path / "out", tmp_path / "plain")
