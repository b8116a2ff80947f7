"""Boxes and names drawn on photos. Images are uint8 RGB [H,W,3]; boxes are xyxy in their pixels."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tfdefect.media.photos import read_photo
from tfdefect.ops.arrays import box_area, pairwise_intersection
from tfdefect.records import Photo

Outlines = Sequence[tuple[np.ndarray, str]]  # boxes [4] and their colours

# Saturated, and without the browns, oranges and greys of porcelain, rust and steel. Neighbours differ in lightness too.
PALETTE = ("#00b4f0", "#ff2fd0", "#f0d000", "#19d35a", "#8f6bff", "#00d5c0", "#ff4b4b", "#9be000", "#ff9ad5", "#3d7bff")
BACKDROP = "#20242b"
CASING = "#000000"  # around each line, so that it shows on any ground


def class_colour(label: int) -> str:
    if label < len(PALETTE):
        return PALETTE[label]
    hue = 0.14 + 0.84 * (label * 0.618034 % 1)  # by the golden ratio, and past the oranges
    return "#" + bytes(round(255 * value) for value in colorsys.hsv_to_rgb(hue, 0.55 + 0.2 * (label % 3), 1)).hex()


def draw_boxes(
    pixels: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    class_names: Sequence[str],
    scores: np.ndarray | None = None,
    *,
    longest_side: int | None = None,
) -> np.ndarray:
    """A copy of the image, shrunk to `longest_side` pixels, with `boxes` [N,4], class names and `scores` [N].

    A caption that finds no place clear of the other boxes and captions is left out.
    """
    image, scale = _shrunk(pixels, longest_side)
    boxes = np.asarray(boxes, float).reshape(-1, 4) * scale
    canvas, text_size = ImageDraw.Draw(image, "RGBA"), max(10, max(image.size) // 80)
    outlines = np.zeros_like(boxes)
    for index in reversed(range(len(boxes))):  # the first box ends up on top
        outlines[index] = _draw_outline(canvas, boxes[index], class_colour(int(labels[index])))
    areas = box_area(outlines)
    holds = (pairwise_intersection(np, outlines, outlines) > 0.7 * areas) & (areas[:, None] > 2 * areas)
    taken = outlines[~holds.any(axis=1)]  # a caption may lie on the equipment around a defect
    for index in np.argsort(areas, kind="stable"):
        name, font = _label_and_font(class_names[int(labels[index])], int(labels[index]), text_size)
        text = name if scores is None else f"{name} {scores[index]:.2f}"
        size = np.array([canvas.textlength(text, font) + 4, round(text_size * 1.3)])
        if (place := _free_place(outlines[index], size, image.size, taken)) is not None:
            taken = np.vstack([taken, place])
            canvas.rectangle(place.tolist(), fill=class_colour(int(labels[index])) + "c8")
            canvas.text((place[0] + 2, place[1] + size[1] / 2), text, fill="black", font=font, anchor="lm")
    return np.asarray(image)


def draw_labels(photo: Photo, class_names: Sequence[str], longest_side: int) -> np.ndarray:
    """A labelled photo with its boxes. Ignored regions are darkened."""
    gt, pixels = photo.annotations, read_photo(photo.path)
    shaded = pixels.copy()
    for left, top, right, bottom in gt.boxes[gt.ignore].round().astype(int):
        shaded[top:bottom, left:right] = pixels[top:bottom, left:right] // 2
    return draw_boxes(shaded, gt.boxes[~gt.ignore], gt.labels[~gt.ignore], class_names, longest_side=longest_side)


def draw_outlines(pixels: np.ndarray, outlines: Outlines, longest_side: int) -> np.ndarray:
    """The whole image, shrunk, with each (box, colour) drawn. It gets a margin for boxes that reach beyond it."""
    image, scale = _shrunk(pixels, longest_side)
    boxes, size = np.array([box for box, _ in outlines], float).reshape(-1, 4) * scale, np.array(image.size)
    corners = np.vstack([boxes.reshape(-1, 2), [0, 0], size]).clip(-size, 2 * size).round().astype(int)
    start = corners.min(axis=0)
    framed = Image.new("RGB", tuple(corners.max(axis=0) - start), BACKDROP)
    framed.paste(image, tuple(-start))
    for box, (_, colour) in zip(boxes, outlines, strict=True):
        _draw_outline(ImageDraw.Draw(framed), box - np.tile(start, 2), colour)
    return np.asarray(framed)


def crop_around(pixels: np.ndarray, box: np.ndarray, outlines: Outlines = (), size: int = 224) -> np.ndarray:
    """A square crop [size,size,3] of a box and its surroundings, with each (box, colour) of `outlines` drawn."""
    image_size = np.array(pixels.shape[1::-1])
    box = np.clip(box, 0, np.tile(image_size, 2))
    side = int(min(max(1.6 * (box[2:] - box[:2]).max(), 96), image_size.max()))
    crop_size = np.minimum(side, image_size)
    start = np.clip((box[:2] + box[2:] - crop_size) / 2, 0, image_size - crop_size).astype(int)
    scale = size / side
    region = Image.fromarray(pixels[start[1] : start[1] + crop_size[1], start[0] : start[0] + crop_size[0]])
    region = region.resize((max(1, round(crop_size[0] * scale)), max(1, round(crop_size[1] * scale))), reducing_gap=2)
    margin = ((size - region.width) // 2, (size - region.height) // 2)
    image = Image.new("RGB", (size, size), BACKDROP)
    image.paste(region, margin)
    canvas = ImageDraw.Draw(image)
    for outline, colour in outlines:
        _draw_outline(canvas, (outline - np.tile(start, 2)) * scale + np.tile(margin, 2), colour, size // 100)
    return np.asarray(image)


def _shrunk(pixels: np.ndarray, longest_side: int | None) -> tuple[Image.Image, float]:
    image = Image.fromarray(pixels)
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    return image, image.width / pixels.shape[1]


def _free_place(box: np.ndarray, size: np.ndarray, image_size: tuple[int, int], taken: np.ndarray) -> np.ndarray | None:
    """The first xyxy place of `size` [2] beside a box, above it if it can be, that overlaps none of `taken` [N,4]."""
    (left, top, right, bottom), (width, height) = box, size
    starts = [(x, y) for y in (top - height - 1, bottom + 1) for x in (left, right - width)]
    starts += [(right + 1, top), (left - width - 1, top), (left, top)]
    corners = np.array(starts).clip(0, np.maximum(image_size - size, 0))
    places = np.hstack([corners, corners + size])
    return next(iter(places[~pairwise_intersection(np, places, taken).any(axis=1)]), None)


def _draw_outline(canvas: ImageDraw.ImageDraw, box: np.ndarray, colour: str, width: int = 0) -> np.ndarray:
    """Draw just outside the box, so that the line hides nothing of a defect a few pixels wide."""
    limits, width = np.tile(canvas.im.size, 2), max(2, width, max(canvas.im.size) // 600)
    sides = np.concatenate([np.minimum(box[:2], box[2:]), np.maximum(box[:2], box[2:])])
    corners = sides + np.array([-width, -width, width - 1, width - 1])
    # A side on the image's edge stays visible; one beyond it is not drawn, as it would look like the box's end.
    is_inside = (sides > -1.5) & (sides < limits + 1.5)
    corners = np.where(is_inside, corners.clip(0, limits - 1), corners.clip(-3 * width, limits + 3 * width)).round()
    if (corners[:2] <= corners[2:]).all():
        canvas.rectangle((corners + np.array([-1, -1, 1, 1])).tolist(), outline=CASING)
        canvas.rectangle(corners.tolist(), outline=colour, width=width)
    return corners


@lru_cache(maxsize=1024)
def _label_and_font(name: str, label: int, size: int) -> tuple[str, ImageFont.FreeTypeFont]:
    """The name and a font that has all its characters; the class's number where no installed font does."""
    name = " ".join(name.split())
    path = _find_font(name)
    return (name, ImageFont.truetype(path, size)) if path else _label_and_font(f"class {label}", label, size)


@lru_cache(maxsize=1024)
def _find_font(text: str) -> str | None:
    from matplotlib import font_manager, ft2font

    # "Last Resort" claims every character and draws a placeholder for each.
    installed = [font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name]
    installed.sort(key=lambda font: (font.name != "DejaVu Sans", font.style != "normal", font.weight != 400))
    for font in installed:
        try:
            face = ft2font.FT2Font(font.fname)
        except OSError, RuntimeError:  # removed since Matplotlib listed it
            continue
        if all(face.get_char_index(ord(character)) for character in text):
            return font.fname
    return None
