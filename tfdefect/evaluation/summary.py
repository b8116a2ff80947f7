"""Metrics as a few lines and a table, for terminals, notebooks and pages."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfdefect.tables import text_table
from tfdefect.verdicts import describe_classes


def percent(fraction: float | None) -> str:
    return "–" if fraction is None else f"{100 * fraction:.1f}"


def interval_text(interval: Sequence[float] | None, unit: str = "%") -> str:
    return f" (95% interval {percent(interval[0])} to {percent(interval[1])}{unit})" if interval else ""


def class_table(metrics: Mapping[str, Any]) -> list[list[str]]:
    """A header and a row for each class, with fractions as percentages."""
    rows = [["class", "objects", "AP50", "AP50-95", "threshold", "precision", "recall", "F1"]]
    for name, row in metrics["classes"].items():
        aps = [percent(row[key]) for key in ("ap50", "ap")]
        rates = [percent(row[key]) for key in ("precision", "recall", "f1")]
        rows.append([name, str(row["objects"]), *aps, f"{row['threshold']:.3f}", *rates])
    return rows


def summary_lines(metrics: Mapping[str, Any]) -> list[str]:
    inspection = metrics["inspection"]
    sizes = ", ".join(f"{name} {percent(size['map50'])}" for name, size in metrics["sizes"].items())
    lines = [
        f"mAP50 {percent(metrics['map50'])}{interval_text(metrics['map50_interval'], '')}, "
        f"AP50-95 {percent(metrics['coco']['AP'])}, on {_count_photos(metrics['photos'])}. mAP50 by size: {sizes}."
    ]
    if inspection["defect_classes"]:
        lines += [
            describe_classes(list(metrics["classes"]), inspection["defect_classes"]),
            f"At the thresholds: {inspection['defects_found']} of {inspection['defects']} defects found, "
            f"{inspection['false_alarms_per_photo']:.2f} false alarms a photo. With those to review: "
            f"{inspection['defects_found_with_review']} found, "
            f"{inspection['false_boxes_per_photo_with_review']:.2f} false boxes a photo.",
            f"{inspection['defective_photos_passed']} of {inspection['defective_photos']} defective photos "
            f"passed as clean{interval_text(inspection['defective_photos_passed_interval'])}.",
            f"{inspection['clean_photos_to_review']} of {inspection['clean_photos']} clean photos sent to review"
            f"{interval_text(inspection['clean_photos_to_review_interval'])}; "
            f"{inspection['clean_photos_flagged']} flagged, "
            f"{inspection['clean_photos_not_recognised']} not recognised.",
        ]
    if views := metrics.get("views"):
        each = (
            f"{mode} {percent(row['map50'])} / {percent(row['ap'])} in {row['views_per_photo']:.1f}"
            for mode, row in views["validation"].items()
        )
        lines.append(f"Views: {views['chosen']}. Validation mAP50 / AP50-95, in views a photo: {', '.join(each)}.")
    lines += [
        f"{name}: mAP50 {percent(source['map50'])} on {_count_photos(source['photos'])}."
        for name, source in metrics["sources"].items()
    ]
    return lines + list(metrics["notes"])


def text_summary(metrics: Mapping[str, Any]) -> str:
    return "\n".join([text_table(class_table(metrics)), "", *summary_lines(metrics)])


def _count_photos(count: int) -> str:
    return "1 photo" if count == 1 else f"{count} photos"
