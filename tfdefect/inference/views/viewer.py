"""A model's way of seeing a photo: whole, with tiles, or coarse to fine."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from tfdefect.errors import UserError
from tfdefect.inference.views import tiles as tiling
from tfdefect.inference.views.backend import Backend, Found, pool
from tfdefect.inference.views.closer import closer_windows, equipment_sizes
from tfdefect.inference.views.fusion import fuse_views
from tfdefect.metadata import Metadata
from tfdefect.ops.arrays import Array, box_diagonal

# "auto" for the model's own choice, "off" for whole photos, "closer", or tiles at input pixels per photo pixel
Tiles = Literal["auto", "off", "closer"] | float

MAX_DOWNSCALE = 1.5  # a photo counts as large when it would shrink more than this, relative to those that a model knows
MERGE_TOP_K = 1000  # best detections over all views that are merged; the work grows with its square
COARSE_ZOOMS = 1.75, 3.25  # of the tiles that search for equipment, against the whole view: 2 × 2, then 4 × 4
# A confident piece of equipment ends the search once a view shows it at this share of its best size ...
CLOSE_UP_SIZE, CLOSE_UP_SCORE = 0.3, 0.5
MIN_SEARCH_SCALE = 1 / 6  # ... unless the photo has shrunk further, and could hide a piece whose defects it resolves


@dataclass(frozen=True)
class Viewer:
    model: Metadata
    tiles: Tiles = "auto"

    def __post_init__(self) -> None:
        check_tiles(self.tiles)
        if self.tiles == "closer" and self.model.zoom is None:
            raise UserError("This model does not know the size of its equipment, so it cannot look closer. Retrain it.")

    @property
    def mode(self) -> Literal["closer", "tiled"]:
        """How a photo is seen for which `looks_again`."""
        own = self.model.large_views if self.model.views == "whole" else self.model.views
        return own if self.tiles == "auto" else "closer" if self.tiles == "closer" else "tiled"

    def looks_again(self, size: Array) -> Array:
        """Whether a photo of [2] width and height may get more views than the whole one."""
        model = self.model
        if self.tiles == "off":
            return False
        if not isinstance(self.tiles, str):
            return self._exceeds(size, self.tiles, 1.0)
        if self.tiles == "auto" and model.views == "whole":
            return self._exceeds(size, model.whole_scale, MAX_DOWNSCALE)
        return self.mode == "closer" or self._exceeds(size, model.scale, MAX_DOWNSCALE)

    def look_again(self, backend: Backend, whole: Found) -> Found:
        """A photo's detections, given those of its whole view."""
        if self.mode == "closer":
            return self._look_closer(backend, whole)
        return self._add_tiles(backend, whole, self._tile(self.model.scale if self.tiles == "auto" else self.tiles))

    def _tile(self, scale: Array) -> tuple[int, int]:
        """The width and height in photo pixels that fill the input at `scale`. Tiles are never enlarged."""
        return round(self.model.size[1] / min(scale, 1)), round(self.model.size[0] / min(scale, 1))

    def _exceeds(self, size: Array, scale: float, factor: float) -> Array:
        width, height = self._tile(scale)
        return (size[0] > int(width * factor)) | (size[1] > int(height * factor))

    def _add_tiles(self, backend: Backend, whole: Found, tile: Array) -> Found:
        windows = tiling.tile_windows(backend.xp, backend.size, tile)
        merged = tiling.merge_tiles(backend.xp, *self._pool(backend, whole, windows), tile)
        return backend.nms(merged, min(tiling.MERGE_IOU, self.model.nms_iou))

    def _pool(self, backend: Backend, first: Found, windows: Array) -> tuple[Found, Array, Array]:
        return pool(backend, first, windows, max(MERGE_TOP_K, self.model.max_detections))

    def _look_closer(self, backend: Backend, whole: Found) -> Found:
        xp, input_size = backend.xp, backend.xp.asarray(self.model.size[::-1], dtype=backend.xp.float32)
        whole_scale = xp.min(input_size / xp.asarray(backend.size, dtype=xp.float32))
        coarse, scale = self._search(backend, whole, whole_scale)
        windows = closer_windows(backend, self.model, coarse, whole_scale, scale)

        def fused() -> Found:
            found, all_windows, views = self._pool(backend, coarse, windows)
            scales = xp.min(input_size / (all_windows[1:, 2:] - all_windows[1:, :2]), axis=1)
            is_defect = xp.take(xp.asarray(self.model.is_defect), found.labels)
            voted = fuse_views(backend, found, is_defect, views, all_windows, xp.concatenate([scale[None], scales]))
            return backend.nms(voted, self.model.nms_iou)

        return backend.cond(xp.sum(windows) > 0, fused, lambda: coarse)

    def _search(self, backend: Backend, found: Found, whole_scale: Array) -> tuple[Found, Array]:
        """Add tiles where the whole view could hide something. Also gives the scale of the finest view."""
        xp, model, scale = backend.xp, self.model, whole_scale
        assert model.zoom is not None
        if model.zoom.loose_defects:  # the equipment is no guide to these, so they need the scale of training
            is_large = self._exceeds(backend.size, model.scale, MAX_DOWNSCALE)
            tiled = partial(self._add_tiles, backend, found, self._tile(model.scale))
            found = backend.cond(is_large, tiled, partial(Found, *found))
            scale = xp.where(is_large, xp.full_like(scale, min(model.scale, 1)), scale)
        for zoom in COARSE_ZOOMS if any(model.zoom.equipment_sizes) else ():
            sizes, finer = equipment_sizes(xp, model, found), xp.minimum(whole_scale * zoom, 1.0)
            is_near = (sizes > 0) & (box_diagonal(xp, found.boxes) * scale >= CLOSE_UP_SIZE * sizes)
            is_close_up = xp.any(is_near & (found.scores >= CLOSE_UP_SCORE))
            goes_on = (~is_close_up | (scale < MIN_SEARCH_SCALE)) & (finer > MAX_DOWNSCALE * scale)
            tile = xp.asarray(xp.round(xp.asarray(model.size[::-1], dtype=xp.float32) / finer), dtype=xp.int32)
            found = backend.cond(goes_on, partial(self._add_tiles, backend, found, tile), partial(Found, *found))
            scale = xp.where(goes_on, finer, scale)
        return found, scale


def check_tiles(tiles: object) -> None:
    if tiles not in ("auto", "off", "closer") and (
        isinstance(tiles, bool) or not isinstance(tiles, int | float) or not 0.01 <= tiles <= 1
    ):
        raise UserError(f"tiles is 'auto', 'off', 'closer' or a scale from 0.01 to 1, not {tiles!r}.")
