"""Training views of labelled photos: decoded, resized to the input and cached, on the host."""

from collections.abc import Sequence

import numpy as np

from tfdefect.config import Config
from tfdefect.datasets.statistics import training_scales
from tfdefect.equipment.classes import holders
from tfdefect.media.photos import read_photo
from tfdefect.metadata import MAX_ENLARGEMENT, Zoom
from tfdefect.ops.arrays import box_area, box_diagonal
from tfdefect.ops.letterbox import box_scale, letterboxed_size, pad, resize
from tfdefect.pipeline.photo_cache import PhotoCache
from tfdefect.records import Photo

MIN_VISIBLE = 0.25  # share of a box that must stay in a crop for it to remain a target
CLOSER_RANGE = 0.55, 1.1  # scales of closer views, as multiples of the closest that prediction takes
FAR_SHARE, FAR_RANGE = 0.15, (0.4, 0.8)  # of the other views, shrunk so that the first look finds far equipment
ON_EQUIPMENT_SHARE = 0.3  # of closer views, placed anywhere on the equipment and not on a small object

View = tuple[np.ndarray, ...]  # the flattened fields of a `Batch`, without the batch axis


class Views:
    """Gives each photo whole, as a tile or as a closer view, all cut from the full-size photo. Safe across threads."""

    def __init__(self, photos: Sequence[Photo], config: Config, zoom: Zoom | None = None) -> None:
        """Without `zoom` there are no closer views."""
        assert config.model.size is not None
        self.photos, self.size, self.tiles = photos, config.model.size, config.tiles
        self.max_boxes = max(1, *(len(_distinct_rows(photo)) for photo in photos))  # so that no box is ever cut off
        self._stretch, self._zoom = config.stretch, zoom if config.tiles.closer_share else None
        self._scales = training_scales(config, photos)
        # Whole views are small and as slow to decode, so larger copies may not crowd them out.
        memory, only_whole = config.machine.cache_megabytes << 20, not (self._zoom or config.tiles.train)
        for_whole = min(memory if only_whole else memory // 2, len(photos) * 3 * self.size[0] * self.size[1])
        self._whole_cache, self._large_cache = PhotoCache(for_whole), PhotoCache(memory - for_whole)

    def whole(self, index: int, shrink: float = 1.0) -> View:
        photo = self.photos[index]
        size = letterboxed_size((photo.height, photo.width), self.size, self._stretch)
        pixels = self._whole_cache.rows(index, lambda: resize(read_photo(photo.path), size), 0, size[0])
        pixels = resize(pixels, _scaled(size, shrink))
        return self._view(photo, pixels, photo.annotations.boxes * box_scale(_size_of(photo), _scaled(size, shrink)))

    def draw(self, index: int, seed: Sequence[int]) -> View:
        """A view for training, which depends on `seed` alone."""
        random = np.random.default_rng(seed)
        if self._zoom and random.random() < self.tiles.closer_share:
            return self._closer(index, random)
        if self._zoom and random.random() < FAR_SHARE:
            return self.whole(index, random.uniform(*FAR_RANGE))
        return self._tile(index, random) if self.tiles.train else self.whole(index)

    def _tile(self, index: int, random: np.random.Generator) -> View:
        photo, tile = self.photos[index], np.array(self.size[::-1])
        slack = np.maximum(_scaled(_size_of(photo), self.tiles.scale)[::-1] - tile, 0)
        if random.random() < self.tiles.whole_share or not slack.any():
            return self.whole(index)
        corner = random.random(2) * slack
        boxes = photo.annotations.boxes[~photo.annotations.ignore] * self.tiles.scale
        if len(boxes) and random.random() >= self.tiles.empty_share:
            corner = _corner_around(boxes[_pick_small(boxes, random)], tile, random)
        return self._crop(index, self.tiles.scale, corner)

    def _closer(self, index: int, random: np.random.Generator) -> View:
        assert self._zoom is not None
        photo, tile = self.photos[index], np.array(self.size[::-1])
        boxes, (scales, is_equipment) = photo.annotations.boxes, self._closest_scales(index)
        jitter = np.exp(random.uniform(*np.log(CLOSER_RANGE)))
        usable = np.flatnonzero(~photo.annotations.ignore)
        if not len(usable) or (not is_equipment.any() and random.random() < self.tiles.empty_share):
            scale = self._scales[index] * self._zoom.defect_zoom * jitter
            return self._crop(index, scale, random.random(2) * (np.array([photo.width, photo.height]) * scale - tile))
        if is_equipment.any() and random.random() < ON_EQUIPMENT_SHARE:
            chosen = random.choice(np.flatnonzero(is_equipment))
        else:
            chosen = usable[_pick_small(boxes[usable], random)]
        scale = scales[chosen] * jitter
        return self._crop(index, scale, _corner_around(boxes[chosen] * scale, tile, random))

    def _closest_scales(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """[N] input pixels per photo pixel at which prediction sees each box closest, and [N] which are equipment."""
        assert self._zoom is not None
        annotations, sizes = self.photos[index].annotations, np.array(self._zoom.equipment_sizes)
        is_equipment = (sizes[annotations.labels] > 0) & ~annotations.ignore
        own = sizes[annotations.labels] / np.maximum(box_diagonal(np, annotations.boxes), 1)
        holder, alone = holders(annotations, sizes > 0), self._scales[index] * self._zoom.defect_zoom
        scales = np.where(is_equipment, own, np.where(holder >= 0, own[holder], alone))
        return np.minimum(scales, max(MAX_ENLARGEMENT, alone)), is_equipment

    def _crop(self, index: int, scale: float, corner: np.ndarray) -> View:
        """The input-sized window at `corner` (x, y) of a photo resized by `scale`, moved inside it."""
        photo = self.photos[index]
        # One copy serves all of a photo's crops: the largest that any of them needs.
        needed = self.tiles.scale if self.tiles.train else 0.0
        if self._zoom:
            closest = self._closest_scales(index)[0].max(initial=self._scales[index] * self._zoom.defect_zoom)
            needed = max(needed, closest * CLOSER_RANGE[1])
        copy_scale = min(needed, 1.0)
        copy_size, step = _scaled(_size_of(photo), copy_scale), copy_scale / scale
        window = np.clip(np.round(np.array(self.size[::-1]) * step), 1, copy_size[::-1]).astype(int)
        left, top = np.clip(corner * step, 0, copy_size[::-1] - window).round().astype(int)
        rows = self._large_cache.rows(index, lambda: resize(read_photo(photo.path), copy_size), top, top + window[1])
        height, width = np.minimum(_scaled((window[1], window[0]), 1 / step), self.size).tolist()
        pixels = resize(rows[:, left : left + window[0]], (height, width))
        boxes = photo.annotations.boxes * box_scale(_size_of(photo), copy_size) - np.tile([left, top], 2)
        return self._view(photo, pixels, boxes * box_scale((window[1], window[0]), (height, width)))

    def _view(self, photo: Photo, pixels: np.ndarray, moved: np.ndarray) -> View:
        """`moved` holds the photo's boxes in the coordinates of `pixels`."""
        extent = np.array(pixels.shape[1::-1], np.float32)
        boxes = np.clip(moved, 0, np.tile(extent, 2)).astype(np.float32)
        visible, ignore = box_area(boxes) >= MIN_VISIBLE * box_area(moved), photo.annotations.ignore
        fields = boxes, photo.annotations.labels.astype(np.int32), visible & ~ignore, ignore
        rows = _distinct_rows(photo)
        return pad(pixels, self.size), extent, *(self._pad_boxes(values[rows]) for values in fields)

    def _pad_boxes(self, values: np.ndarray) -> np.ndarray:
        padded = np.zeros((self.max_boxes, *values.shape[1:]), values.dtype)
        padded[: len(values)] = values
        return padded


def _distinct_rows(photo: Photo) -> np.ndarray:
    """Its annotations, with a region that is ignored for several classes only once: in training it holds for all."""
    boxes, ignore = photo.annotations.boxes, photo.annotations.ignore
    kept = ~ignore
    if ignore.any():
        kept[np.flatnonzero(ignore)[np.unique(boxes[ignore], axis=0, return_index=True)[1]]] = True
    return np.flatnonzero(kept)


def _size_of(photo: Photo) -> tuple[int, int]:
    return photo.height, photo.width


def _scaled(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _pick_small(boxes: np.ndarray, random: np.random.Generator) -> int:
    """The index of one of [N,4] boxes, with odds inverse to its side."""
    weights = 1 / np.sqrt(np.maximum(box_area(boxes), 1))
    return int(random.choice(len(boxes), p=weights / weights.sum()))


def _corner_around(box: np.ndarray, tile: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The (x, y) of a random tile that holds the box or, where the box is larger, lies inside it."""
    return box[:2] + random.random(2) * (box[2:] - tile - box[:2])
