"""Boxes and names drawn on photos. Images are uint8 RGB [H,W,3]; boxes are xyxy in their pixels."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

# Okabe and Ito's colours, which are colour-blind safe, then three more.
PALETTE = ("#56b4e9", "#d55e00", "#e69f00", "#009e73", "#cc79a7", "#0072b2", "#c9bd16", "#9467bd", "#8c564b", "#7f7f7f")


def class_colour(label: int) -> str:
    return PALETTE[label % len(PALETTE)]


def draw_boxes(
    pixels: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    class_names: Sequence[str],
    scores: np.ndarray | None = None,
    *,
    longest_side: int | None = None,
) -> np.ndarray:
    """A copy of the image, shrunk to `longest_side` pixels, with `boxes` [N,4], class names and `scores` [N]."""
    image = Image.fromarray(pixels)
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    boxes = np.asarray(boxes).reshape(-1, 4) * (image.width / pixels.shape[1])
    canvas = ImageDraw.Draw(image, "RGBA")
    text_size = max(11, max(image.size) // 80)
    for index in reversed(range(len(boxes))):  # the first box ends up on top
        label = int(labels[index])
        colour = class_colour(label)
        left, top, _, bottom = _draw_outline(canvas, boxes[index], colour, max(2, max(image.size) // 600))
        name, font = _label_and_font(class_names[label], label, text_size)
        text = name if scores is None else f"{name} {scores[index]:.2f}"
        width, height = canvas.textlength(text, font) + 4, round(text_size * 1.3)
        x = max(0, min(left, image.width - width))
        y = top - height if top >= height else min(bottom, image.height - height)
        canvas.rectangle((x, y, x + width, y + height), fill=colour + "b4")  # translucent, as it may cover an object
        canvas.text((x + 2, y + height / 2), text, fill="black", font=font, anchor="lm")
    return np.asarray(image)


def crop_around(
    pixels: np.ndarray, box: np.ndarray, outlines: Sequence[tuple[np.ndarray, str]] = (), size: int = 224
) -> np.ndarray:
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
    image = Image.new("RGB", (size, size), "#20242b")
    image.paste(region, margin)
    canvas = ImageDraw.Draw(image)
    for outline, colour in outlines:
        _draw_outline(canvas, (outline - np.tile(start, 2)) * scale + np.tile(margin, 2), colour, 2)
    return np.asarray(image)


def _draw_outline(canvas: ImageDraw.ImageDraw, box: np.ndarray, colour: str, width: int) -> list[int]:
    """Draw just outside the box, so that the line hides nothing of a defect a few pixels wide."""
    corners = np.concatenate([np.minimum(box[:2], box[2:]) - width, np.maximum(box[:2], box[2:]) + width - 1])
    # A line along the image's edge stays visible.
    rectangle = np.clip(corners, 0, np.tile(canvas.im.size, 2) - 1).round().astype(int).tolist()
    canvas.rectangle(rectangle, outline=colour, width=width)
    return list(rectangle)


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
        except (OSError, RuntimeError):  # removed since Matplotlib listed it
            continue
        if all(face.get_char_index(ord(character)) for character in text):
            return font.fname
    return None
