"""Detections as pre-labels for CVAT and Label Studio, so that corrections come back as training data."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lxml import etree
from lxml.builder import E

from tfdefect.flight.results import PhotoResult
from tfdefect.flight.tables import write_json_list
from tfdefect.reports.drawing import class_colour

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_cvat(path: Path, results: Iterable[PhotoResult], class_names: Sequence[str]) -> None:
    """The format "CVAT for images 1.1".

    Where a name matches no photo of the task, CVAT takes the `id` for a frame number. It refuses a negative one.
    """
    names = [xml_text(name) for name in class_names]
    with path.open("wb") as file, etree.xmlfile(file, encoding="utf-8") as xml:
        xml.write_declaration()
        with xml.element("annotations"):
            labels = E.labels(*(E.label(E.name(name)) for name in names))
            xml.write(E.version("1.1"), E.meta(E.task(labels)), pretty_print=True)
            for index, result in enumerate(_examined_photos(results), 1):
                size = {"width": str(result.width), "height": str(result.height)}
                image = E.image(id=str(-index), name=xml_text(result.photo), **size)
                for detection in result.boxes_to_show:
                    box = dict(zip(("xtl", "ytl", "xbr", "ybr"), map(str, detection.box), strict=True))
                    image.append(E.box(label=names[detection.label], source="auto", occluded="0", z_order="0", **box))
                xml.write(image, pretty_print=True)


def write_label_studio(path: Path, results: Iterable[PhotoResult], model_name: str) -> None:
    """Tasks with `predictions`. Their photos are local files, below Label Studio's document root."""
    tasks = (
        {
            "data": {"image": "/data/local-files/?d=" + quote(_served_name(result))},
            "predictions": [
                {
                    "model_version": model_name,
                    "score": max((detection.score for detection in result.findings or result.candidates), default=0.0),
                    "result": list(_regions(result)),
                }
            ],
        }
        for result in _examined_photos(results)
    )
    write_json_list(path, tasks)


def write_label_studio_config(path: Path, class_names: Sequence[str]) -> None:
    """The labelling interface that those tasks refer to."""
    labels = (E.Label(value=xml_text(name), background=class_colour(label)) for label, name in enumerate(class_names))
    image = E.Image(name="image", value="$image", zoom="true")
    view = E.View(image, E.RectangleLabels(*labels, name="label", toName="image"))
    path.write_bytes(etree.tostring(view, encoding="utf-8", pretty_print=True))


def _examined_photos(results: Iterable[PhotoResult]) -> Iterator[PhotoResult]:
    """Photo files that were examined. An empty entry for any other would come back as labelled background."""
    return (result for result in results if result.examined and result.path and result.frame is None)


def _served_name(result: PhotoResult) -> str:
    """Label Studio serves only subfolders of its document root, so the name starts with the job's own folder."""
    return "/".join(Path(str(result.path)).parts[1:][-result.photo.count("/") - 2 :])


def _regions(result: PhotoResult) -> Iterator[dict[str, Any]]:
    """Label Studio's rectangles, in percent of the photo's size."""
    assert result.width and result.height
    size = (result.width, result.height) * 2
    for index, detection in enumerate(result.boxes_to_show):
        left, top, right, bottom = (100 * value / side for value, side in zip(detection.box, size, strict=True))
        shape = {"x": left, "y": top, "width": right - left, "height": bottom - top, "rotation": 0}
        yield {
            "id": f"box{index}",
            "type": "rectanglelabels",
            "from_name": "label",
            "to_name": "image",
            "original_width": result.width,
            "original_height": result.height,
            "image_rotation": 0,
            "value": shape | {"rectanglelabels": [detection.name]},
            "score": detection.score,
        }


def xml_text(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)
