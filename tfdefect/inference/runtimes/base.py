"""What a runtime and its file format provide."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from threading import Lock
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np

from tfdefect.errors import UserError
from tfdefect.metadata import Metadata, parse_metadata

Precision = Literal["float32", "float16", "int8"]
# uint8 [N,H,W,3] of the input size → boxes [N,A,4] in input pixels and scores [N,A,K], and for some models
# features [N,h,w,C]
RunNetwork = Callable[[np.ndarray], Sequence[np.ndarray]]
OUTPUT_NAMES = "boxes", "scores", "features"

METADATA_KEY = "tfdefect"  # under which each file holds the model's `Metadata`, as JSON

# These packages report their use to their makers unless told otherwise before they are imported.
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1"}


@dataclass(frozen=True)
class Runtime:
    name: str
    run: RunNetwork
    batch_size: int = 1
    # Like `run`, but on a share of the cores, for `WORKERS` calls at once: each slower, but faster together.
    run_in_stream: RunNetwork | None = None


class Graph(NamedTuple):
    """What a converter is given."""

    function: Any  # a `tf.function`: uint8 `images` [1,H,W,3] → a `RunNetwork`'s outputs, by name
    module: Any  # holds its variables
    metadata: Metadata


@dataclass(frozen=True)
class Format:
    name: str  # on the command line, and of its extra
    title: str
    suffix: str
    modules: tuple[str, ...]  # needed to write it in float32 and run it
    speed_rank: int  # 1 is the fastest on a CPU, as docs/export.md measures them
    read: Callable[[Path], tuple[Runtime, str | None]]  # also gives the file's metadata, as JSON
    write: Callable[[Graph, Precision, list[np.ndarray], Path], None]  # calibrates INT8 on uint8 [H,W,3] images
    copy_with_metadata: Callable[[Path, str, Path], None]  # from a model file, with other JSON, to another
    weights_suffix: str | None = None  # of a second file beside the model's

    @property
    def installed(self) -> bool:
        return all(map(find_spec, self.modules))

    def require(self, module: str) -> ModuleType:
        """Import one of this format's packages, with telemetry off."""
        os.environ.update(_NO_TELEMETRY)
        try:
            return import_module(module)
        except ImportError as error:
            raise UserError(
                f"{self.title} needs the package {module.partition('.')[0]} ({error}). "
                f'In the tfdefect folder, run: pip install ".[{self.name}]"'
            ) from None

    def file_at(self, path: Path) -> Path:
        """The model file of an export at `path`, which is that file itself or a folder for it."""
        return path if path.suffix == self.suffix else path / f"model{self.suffix}"

    def open(self, file: Path) -> tuple[Runtime, Metadata]:
        """On the CPU, and without TensorFlow."""
        with reading(file, self.title):
            runtime, text = self.read(file)
        if text is None:
            raise UserError(
                f"{file}: holds no class names or thresholds. Is this a model that `tfdefect export` wrote?"
            )
        return runtime, parse_metadata(text, file)


def image_by_image(make: Callable[[], Sequence[RunNetwork]]) -> RunNetwork:
    """Around networks that take one image a call, and one caller at a time. `make` gives them on first use."""
    making = Lock()

    @cache
    def networks() -> SimpleQueue[RunNetwork]:
        idle: SimpleQueue[RunNetwork] = SimpleQueue()
        for network in make():
            idle.put(network)
        return idle

    def run(images: np.ndarray) -> Sequence[np.ndarray]:
        with making:
            idle = networks()
        network = idle.get()
        try:
            outputs = zip(*(network(image[None]) for image in images), strict=True)
        finally:
            idle.put(network)
        return [np.concatenate(values) for values in outputs]

    return run


@contextmanager
def reading(path: Path, runtime: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # each runtime has error classes of its own, with no common base
        cause = str(error).strip().rpartition("\n")[2]
        raise UserError(f"{path}: damaged, or not a model that {runtime} can load ({cause})") from error
