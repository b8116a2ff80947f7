"""The list of defects as CSV rows, GeoJSON and KML."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from lxml import etree
from lxml.builder import ElementMaker

from tfdefect.flight.defects.sightings import Defect
from tfdefect.flight.prelabels import xml_text

DEFECT_COLUMNS = (
    *("defect_id", "class", "score", "review", "stop", "latitude", "longitude", "altitude", "time"),
    *("photo", "frame", "seconds", "xmin", "ymin", "xmax", "ymax", "crop", "sightings", "other_sightings"),
)
_KML = "http://www.opengis.net/kml/2.2"


def defect_rows(defects: Iterable[Defect]) -> Iterator[dict[str, Any]]:
    for defect in defects:
        best, place = defect.best, defect.located.result
        found, result, position = best.found, best.result, place.position
        values = (
            *(defect.id, found.name, found.score, not best.is_finding, place.stop),
            *(position.latitude, position.longitude, position.altitude, position.time),
            *(result.photo, result.frame, result.seconds, *found.box, found.crop),
            *(len(defect.sightings), "; ".join(_other_sightings(defect))),
        )
        yield dict(zip(DEFECT_COLUMNS, values, strict=True))


def _other_sightings(defect: Defect) -> Iterator[str]:
    for photo, sightings in groupby(defect.sightings[1:], lambda sighting: sighting.result.photo):
        frames = list(dict.fromkeys(sighting.result.frame for sighting in sightings))
        if frames[0] is None:
            yield photo
        else:
            yield (
                f"{photo} (frame {frames[0]})" if len(frames) == 1 else f"{photo} (frames {frames[0]} to {frames[-1]})"
            )


def write_kml(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    """A placemark for each defect; without a position it has no point. Data fields, unlike descriptions, stay text."""
    kml = ElementMaker(namespace=_KML, nsmap={None: _KML})
    with path.open("wb") as file, etree.xmlfile(file, encoding="utf-8") as xml:
        xml.write_declaration()
        with xml.element(f"{{{_KML}}}kml", nsmap={None: _KML}), xml.element(f"{{{_KML}}}Document"):
            for row in rows:
                values = {name: xml_text(str(value)) for name, value in row.items() if value is not None}
                fields = (kml.Data(kml.value(value), name=name) for name, value in values.items())
                name = f"{values['class']}{'?' * row['review']} {values['defect_id']}"
                placemark = kml.Placemark(kml.name(name), kml.ExtendedData(*fields))
                if row["latitude"] is not None:
                    placemark.append(kml.Point(kml.coordinates(f"{row['longitude']:.8f},{row['latitude']:.8f}")))
                xml.write(placemark, pretty_print=True)
