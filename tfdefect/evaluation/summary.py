"""Metrics as a few lines and a table, for terminals, notebooks and pages."""

from collections.abc import Mapping
from typing import Any

from tfdefect.tables import text_table


def percent(fraction: float | None) -> str:
    return "–" if fraction is None else f"{100 * fraction:.1f}"


def class_table(metrics: Mapping[str, Any]) -> list[list[str]]:
    """A header and a row for each class, with fractions as percentages."""
    rows = [["class", "objects", "AP50", "AP50-95", "threshold", "precision", "recall", "F1"]]
    for name, row in metrics["classes"].items():
        aps = [percent(row[key]) for key in ("ap50", "ap")]
        rates = [percent(row[key]) for key in ("precision", "recall", "f1")]
        rows.append([name, str(row["objects"]), *aps, f"{row['threshold']:.3f}", *rates])
    return rows


def summary_lines(metrics: Mapping[str, Any]) -> list[str]:
    interval, inspection = metrics["map50_interval"], metrics["inspection"]
    interval_text = f" (95% interval {percent(interval[0])} to {percent(interval[1])})" if interval else ""
    sizes = ", ".join(f"{name} {percent(size['map50'])}" for name, size in metrics["sizes"].items())
    lines = [
        f"mAP50 {percent(metrics['map50'])}{interval_text}, AP50-95 {percent(metrics['coco']['AP'])}, "
        f"on {_count_photos(metrics['photos'])}. mAP50 by size: {sizes}."
    ]
    if inspection["defect_classes"]:
        lines.append(
            f"At the thresholds: {inspection['defects_found']} of {inspection['defects']} defects found, "
            f"{inspection['false_alarms_per_photo']:.2f} false alarms a photo, "
            f"{inspection['clean_photos_flagged']} of {inspection['clean_photos']} clean photos flagged, "
            f"{inspection['defective_photos_passed']} of {inspection['defective_photos']} defective photos passed."
        )
    lines += [
        f"{name}: mAP50 {percent(source['map50'])} on {_count_photos(source['photos'])}."
        for name, source in metrics["sources"].items()
    ]
    return lines + list(metrics["notes"])


def text_summary(metrics: Mapping[str, Any]) -> str:
    return "\n".join([text_table(class_table(metrics)), "", *summary_lines(metrics)])


def _count_photos(count: int) -> str:
    return "1 photo" if count == 1 else f"{count} photos"
