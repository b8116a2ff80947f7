"""Training views of labelled photos: decoded, resized to the input and cached, on the host."""

import threading
from collections.abc import Sequence

import numpy as np

from tfdefect.config import Config
from tfdefect.media.photos import read_photo
from tfdefect.ops.letterbox import box_scale, letterboxed_size, pad, resize
from tfdefect.records import Photo

MIN_VISIBLE = 0.25  # share of a box that must stay in a crop for it to remain a target

View = tuple[np.ndarray, ...]  # the flattened fields of a `Batch`, without the batch axis


class Views:
    """Gives each photo whole or, when training on tiles, cropped at the tiles' scale. Safe across threads."""

    def __init__(self, photos: Sequence[Photo], config: Config) -> None:
        assert config.model.size is not None
        self.photos, self.size, self.tiles = photos, config.model.size, config.tiles
        self.max_boxes = max(1, *(len(photo.annotations) for photo in photos))  # so that no box is ever cut off
        self._stretch = config.stretch
        self._cache: dict[tuple[int, tuple[int, int]], np.ndarray] = {}
        self._free_bytes = config.machine.cache_megabytes << 20
        # Whole views are small and as slow to decode, so full-size photos may not crowd them out.
        self._reserved = min(self._free_bytes // 2, len(photos) * 3 * self.size[0] * self.size[1])
        self._lock = threading.Lock()

    def whole(self, index: int) -> View:
        photo = self.photos[index]
        return self._view(
            index, letterboxed_size((photo.height, photo.width), self.size, self._stretch), np.zeros(2, int)
        )

    def draw(self, index: int, seed: Sequence[int]) -> View:
        """A view for training, which depends on `seed` alone."""
        if not self.tiles.train:
            return self.whole(index)
        photo, random = self.photos[index], np.random.default_rng(seed)
        scaled = max(1, round(photo.height * self.tiles.scale)), max(1, round(photo.width * self.tiles.scale))
        tile = np.array(self.size[::-1])
        slack = np.maximum(scaled[::-1] - tile, 0)
        if random.random() < self.tiles.whole_share or not slack.any():
            return self.whole(index)
        corner = random.random(2) * slack
        boxes = photo.annotations.boxes[~photo.annotations.ignore] * self.tiles.scale
        if len(boxes) and random.random() >= self.tiles.empty_share:
            weights = 1 / np.sqrt(np.maximum((boxes[:, 2:] - boxes[:, :2]).prod(axis=1), 1))
            box = boxes[random.choice(len(boxes), p=weights / weights.sum())]
            corner = np.clip(box[:2] + random.random(2) * (box[2:] - tile - box[:2]), 0, slack)
        return self._view(index, scaled, corner.round().astype(int))

    def _view(self, index: int, scaled: tuple[int, int], corner: np.ndarray) -> View:
        """The input-sized window at `corner` (x, y) of a photo resized to `scaled` (height, width)."""
        photo, (left, top) = self.photos[index], corner
        pixels = self._resized(index, scaled)[top : top + self.size[0], left : left + self.size[1]]
        extent = np.array(pixels.shape[1::-1], np.float32)
        moved = photo.annotations.boxes * box_scale((photo.height, photo.width), scaled) - np.tile(corner, 2)
        boxes = np.clip(moved, 0, np.tile(extent, 2)).astype(np.float32)
        visible = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) >= MIN_VISIBLE * (moved[:, 2:] - moved[:, :2]).prod(axis=1)
        ignore = photo.annotations.ignore
        fields = boxes, photo.annotations.labels.astype(np.int32), visible & ~ignore, ignore
        return pad(pixels, self.size), extent, *map(self._pad_boxes, fields)

    def _pad_boxes(self, values: np.ndarray) -> np.ndarray:
        padded = np.zeros((self.max_boxes, *values.shape[1:]), values.dtype)
        padded[: len(values)] = values
        return padded

    def _resized(self, index: int, size: tuple[int, int]) -> np.ndarray:
        pixels = self._cache.get((index, size))
        if pixels is None:
            pixels = resize(read_photo(self.photos[index].path), size)
            # Nothing is evicted: under a shuffle, one photo is as likely to be wanted next as another.
            with self._lock:
                is_whole = size[0] <= self.size[0] and size[1] <= self.size[1]
                if pixels.nbytes <= self._free_bytes - (0 if is_whole else self._reserved):
                    self._cache[index, size] = pixels
                    self._free_bytes -= pixels.nbytes
        return pixels
