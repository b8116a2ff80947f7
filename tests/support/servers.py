"""An S3 server and a Ray cluster on loopback. They and their clients are set up to contact nothing else."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tfdefect.errors import StorageError
from tfdefect.storage import filesystem

HOST = "127.0.0.1"
ACCESS_KEY, SECRET_KEY = "dummy-access-key", "dummy-secret-key"
WEED = os.environ.get("TFDEFECT_WEED") or shutil.which("weed")
RAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray swaps 127.0.0.1 for the machine's outer address
    "RAY_AUTH_MODE": "disabled",
    "PYTHONPATH": str(Path(__file__).parents[2]),
}


def s3_environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": HOST,
    }


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} did not come true in {seconds} s"
        time.sleep(0.05)
    return result


def is_listening(port):
    with suppress(OSError), socket.create_connection((HOST, port)):
        return True
    return False


def kill_tree(process):
    """With SIGKILL, and all at once, as when a machine is lost. Ray's workers leave their process group."""
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            children.setdefault(int(stat.read_text().rpartition(")")[2].split()[1]), []).append(int(stat.parent.name))
    doomed = [process.pid] if process.poll() is None else []
    for pid in doomed:
        doomed += children.get(pid, [])
    for pid in doomed:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    process.wait()


@contextmanager
def running(command, log=os.devnull, **environment):
    with Path(log).open("ab") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, env=os.environ | environment)
    try:
        yield process
    finally:
        kill_tree(process)


@contextmanager
def s3_server(prefix=()):
    """SeaweedFS, which checks signatures. Gives its port. `prefix` goes before its command."""
    servers = ("master", "volume", "filer", "s3")
    names = [f"{server}.{port}" for server in servers for port in ("port", "port.grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    with TemporaryDirectory() as folder:
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (config := Path(folder, "s3.json")).write_text(json.dumps({"identities": [identity]}))
        options = ports | {"dir": folder, "ip": HOST, "ip.bind": HOST, "s3.config": config, "s3.port.iceberg": 0}
        options |= {"master.telemetry": "false", "master.peers": "none", "master.volumeSizeLimitMB": 1024}
        options |= {"volume.max": 100, "volume.minFreeSpace": 0}
        options |= {f"{server}.localSocket": f"{folder}/{server}.sock" for server in ("filer", "s3")}
        command = [*prefix, WEED, f"-logdir={folder}", "server", "-s3", *(f"-{key}={options[key]}" for key in options)]
        with running(command):
            wait_until(lambda: is_listening(ports["s3.port"]))
            yield ports["s3.port"]


@cache  # a process has one server
def create_bucket(name):
    """And wait until it takes files, which is some seconds after the server has started."""
    if not (system := filesystem.open_filesystem("s3")).exists(name):
        system.mkdir(name)

    def is_writable():
        with suppress(StorageError):
            filesystem.write(f"s3://{name}/ready", bytes(100_000))  # an empty file needs no volume, and so passes early
            return True

    wait_until(is_writable)


def upload_folder(folder, url):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    filesystem.concurrently(lambda path: filesystem.upload(path, f"{url}/{path.relative_to(folder)}"), files)
    return url


def download_folder(url, folder):
    filesystem.concurrently(
        lambda name: filesystem.download(f"{url}/{name}", folder / name), filesystem.list_files(url)
    )
    return folder


@contextmanager
def s3_proxy(store_port, seconds=0, fail_one_in=0, prefix=()):
    """Gives its port."""
    (port,) = free_ports(1)
    with running(
        [*prefix, sys.executable, Path(__file__).with_name("s3_proxy.py"), port, store_port, seconds, fail_one_in]
    ):
        wait_until(lambda: is_listening(port))
        yield port


class RayCluster(ExitStack):
    """A head that takes no tasks. Each node has a cache of its own, as on a machine of its own."""

    def __init__(self, environment):
        super().__init__()
        self.folder = Path(self.enter_context(TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)))
        self.environment = RAY_ENVIRONMENT | environment | {"HOME": str(self.folder)}
        (self.port,), self.started = free_ports(1), 0
        self.address = f"{HOST}:{self.port}"

    def start_head(self):
        head = {"gcs_server_port": self.port, "temp_dir": str(self.folder), "include_dashboard": False}
        return self._start(num_cpus=0, num_gpus=0, no_monitor=True, **head)

    def start_node(self, cpus=1, gpus=0):
        return self._start(num_cpus=cpus, num_gpus=gpus, gcs_address=self.address)

    def _start(self, **options):
        self.started += 1
        log, cache = self.folder / f"node-{self.started}.log", self.folder / f"cache-{self.started}"
        options |= {"node_ip_address": HOST, "node_manager_port": 0, "include_log_monitor": False}
        options |= {"object_store_memory": 500_000_000}
        command = [sys.executable, Path(__file__).with_name("ray_node.py"), json.dumps(options)]
        node = self.enter_context(running(command, log, TFDEFECT_CACHE=str(cache), **self.environment))
        wait_until(lambda: "Started." in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node
