"""Keeping XLA's compiled programs between runs. Nothing here imports TensorFlow, which reads its flags only once."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from google.protobuf import empty_pb2, message

from tfdefect.errors import UserError
from tfdefect.files import flush, writing

MAX_BYTES = 4 << 30


def use_compile_cache(root: Path) -> None:
    """Have XLA read and write a folder under `root` that only this software on this hardware uses."""
    # TensorFlow finds a program by its source alone, and would load one that was built for another card or release.
    folder = root.absolute() / hashlib.sha256(repr(_build_conditions()).encode()).hexdigest()[:16]
    with writing(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        prune(folder)
    flag = f'--tf_xla_persistent_cache_directory="{folder.as_posix()}"'
    os.environ["TF_XLA_FLAGS"] = f"{flag} {os.environ.get('TF_XLA_FLAGS', '')}".strip()


def prune(folder: Path, max_bytes: int = MAX_BYTES) -> None:
    """Remove the programs that a power cut left incomplete, at which TensorFlow would stop, and the oldest."""
    room = max_bytes
    for program in sorted(folder.glob("*.pb"), key=lambda path: -path.stat().st_mtime_ns):
        size = program.stat().st_size
        checked = program.with_suffix(f".{size}.checked")
        if size > room or not (checked.exists() or _is_whole(program)):
            for file in folder.glob(f"{program.stem}.*"):
                file.unlink(missing_ok=True)
            continue
        room -= size
        if not checked.exists():
            flush(program)
            checked.touch()


def _is_whole(program: Path) -> bool:
    try:
        return empty_pb2.Empty().ParseFromString(program.read_bytes()) > 0
    except message.DecodeError:
        return False


def _build_conditions() -> list[object]:
    names = ((package.name or "", package.version) for package in metadata.distributions())
    packages = sorted(
        {(name, version) for name, version in names if name.lower().startswith(("tensorflow", "tf", "nvidia"))}
    )
    cpu = Path("/proc/cpuinfo")
    features = (
        re.findall(r"^(?:flags|Features).*", cpu.read_text(), re.MULTILINE)[:1] if cpu.is_file() else platform.node()
    )
    flags = [os.environ.get(name, "") for name in ("XLA_FLAGS", "TF_XLA_FLAGS", "NVIDIA_TF32_OVERRIDE")]
    return [packages, platform.machine(), features, _card(), flags]


def _card() -> set[str]:
    if not shutil.which("nvidia-smi"):
        return set()
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    cards = set(subprocess.run(query, capture_output=True, text=True, check=False).stdout.strip().splitlines())
    if len(cards) > 1:
        raise UserError("TFDEFECT_XLA_CACHE cannot serve a machine whose GPUs are not all alike. Unset it.")
    return cards
