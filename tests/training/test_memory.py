import sys
import tracemalloc

import pytest

from benchmarks.training_memory import memory_by_epoch
from tests.support.small_run import SETTINGS
from tfdefect.config import preset
from tfdefect.datasets import load_dataset
from tfdefect.pipeline.loader import training_batches
from tfdefect.pipeline.views import Views


def test_photos_that_outgrow_the_cache_are_streamed(scenes):
    photos = load_dataset(scenes).splits["train"] * 30  # 200 MB at the input size
    config = preset("demo").with_settings(SETTINGS | {"model.size": 512, "machine.cache_megabytes": 8})
    tracemalloc.start()  # which sees NumPy's arrays, and so every decoded photo
    try:
        views = Views(photos, config)
        seen = sum(len(batch.images) for batch in training_batches(views, 4, seed=0).take(len(photos) // 4))
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert seen == len(photos) and 4 << 20 < held < 80 << 20


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_over_ten_times_the_epochs():
    readings = memory_by_epoch(photos=8, epochs=50, side=64, cache_megabytes=8)
    # One copy of the weights kept each epoch would add 160 MB.
    assert min(readings[-5:]) - max(readings[:5]) < 100, readings
