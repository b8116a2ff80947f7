from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.support.scoring_cases import photo
from tfdefect.config import preset
from tfdefect.media.photos import read_photo
from tfdefect.metadata import Zoom
from tfdefect.pipeline.views import Views

ZOOM = Zoom(equipment_sizes=(200, 0), defect_zoom=2, loose_defects=False)


def closer_views(folder, megabytes=100):
    """Of a large photo, with green equipment whose diagonal is 500 px and a red defect on it."""
    pixels = np.zeros((1200, 1600, 3), np.uint8)
    pixels[400:700, 600:1000, 1], pixels[500:540, 700:760] = 255, (255, 0, 0)
    Image.fromarray(pixels).save(folder / "a.png")
    labelled = replace(
        photo((0, 600, 400, 1000, 700), (1, 700, 500, 760, 540), size=(1600, 1200)), path=folder / "a.png"
    )
    settings = {
        "model.size": (96, 128),
        "tiles.train": False,
        "tiles.closer_share": 1,
        "machine.cache_megabytes": megabytes,
    }
    return Views([labelled], preset("cstd-lite").with_settings(settings), ZOOM)


def test_closer_views_show_the_equipment_at_its_scale_with_its_boxes_in_place(tmp_path):
    views, widths = closer_views(tmp_path), []
    for seed in range(40):
        image, _, boxes, _, valid, _ = views.draw(0, [seed])
        rows, columns = np.nonzero(image[..., 0] > 127)
        if valid[1]:
            assert boxes[1] == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1)
            widths.append(boxes[1, 2] - boxes[1, 0])
    assert len(widths) > 25 and 0.55 * 24 < np.median(widths) < max(widths) < 1.12 * 24  # 60 px × 200 / 500


def test_a_photo_is_decoded_once_and_gives_the_same_views_from_memory_and_from_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDEFECT_CACHE", str(tmp_path / "cache"))
    reads = []
    monkeypatch.setattr("tfdefect.pipeline.views.read_photo", lambda path: reads.append(path) or read_photo(path))
    in_memory, on_disk = closer_views(tmp_path), closer_views(tmp_path, megabytes=0)
    for seed in range(10):
        assert np.array_equal(in_memory.draw(0, [seed])[0], on_disk.draw(0, [seed])[0])
    assert len(reads) == 2
    assert not any((tmp_path / "cache").iterdir())  # the file has no name, so a killed run leaves nothing
