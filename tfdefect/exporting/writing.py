"""Writing an export so that it appears only once it has been run and found to agree with its source."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfdefect.datasets.demo import draw_scene
from tfdefect.errors import UserError
from tfdefect.exporting.agreement import Deviation, require_agreement
from tfdefect.exporting.source import ExportSource
from tfdefect.files import replacing
from tfdefect.inference.loading import open_model
from tfdefect.inference.runtimes import CONVERTED, outputs_at
from tfdefect.inference.runtimes.base import Precision, Runtime
from tfdefect.ops.letterbox import letterbox
from tfdefect.startup import muted

log = logging.getLogger(__name__)

CHECKED = 4  # images on which the outputs are compared


class Written(NamedTuple):
    runtime: Runtime  # reading the files that were written
    deviation: Deviation


@contextmanager
def exporting(
    source: ExportSource, format: str, precision: Precision, images: list[np.ndarray], out: Path
) -> Iterator[Written]:
    """Convert and compare, calibrating INT8 on uint8 [H,W,3] `images`. `out` appears if the block raises nothing."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        partial, *_ = [stack.enter_context(replacing(path)) for path in outputs_at(format, out)]
        if converted := CONVERTED.get(format):
            file = converted.file_at(partial)
            file.parent.mkdir(exist_ok=True)
            with _converting(source, converted.title):
                converted.write(source.graph, precision, images, file)
        else:
            source.write_saved_model(images[0], partial)
        log.info("Checking the export against its source.")
        runtime, metadata = open_model(partial)
        if metadata != source.metadata:
            raise UserError("The export's class names or thresholds did not survive, so it was not kept.")
        yield Written(runtime, require_agreement(source.runtime.run, runtime.run, images[:CHECKED], precision))


def synthetic_images(source: ExportSource) -> list[np.ndarray]:
    """Inputs to compare on when no photo is at hand."""
    scenes = (draw_scene(np.random.default_rng(seed))[0] for seed in range(CHECKED))
    return [letterbox(scene, source.metadata.size, stretch=True)[0] for scene in scenes]


@contextmanager
def _converting(source: ExportSource, title: str) -> Iterator[None]:
    # A converter that finds no root log handler adds one, which would print all our later messages twice.
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        with muted():
            yield
    except UserError, OSError:
        raise
    except Exception as error:  # each converter has error classes of its own, with no common base
        raise UserError(f"{source.path} could not be converted for {title}: {str(error)[:1000]}") from error
    finally:
        logging.root.removeHandler(placeholder)
