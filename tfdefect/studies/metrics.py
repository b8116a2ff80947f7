"""The metrics that a study compares, named as the columns of its tables."""

from collections.abc import Mapping
from typing import Any, Literal

Protocol = Literal["sizes", "area", "coco"]

CLASS_PREFIX = "AP50 "
SIZES = ("small", "medium", "large")
COST_COLUMNS = ("M parameters", "GFLOPs", "ms", "FPS")
COLUMNS = ("mAP50", "AP50-95", "AP75", *(f"{name} {size}" for name in ("mAP50", "AP") for size in SIZES), *COST_COLUMNS)


def select_metrics(metrics: Mapping[str, Any], protocol: Protocol) -> dict[str, float]:
    """The percentages of a `metrics.json` that `protocol` reports, without those that are undefined."""
    coco, suffix = metrics["coco"], "_area" if protocol == "area" else ""
    fractions = {"mAP50": metrics[f"map50{suffix}"], "AP50-95": coco["AP"]}
    if protocol == "coco":
        fractions |= {"AP75": coco["AP75"]} | {f"AP {size}": coco[f"AP{size[0]}"] for size in SIZES}
    else:
        fractions |= {CLASS_PREFIX + name: row[f"ap50{suffix}"] for name, row in metrics["classes"].items()}
    if protocol == "sizes":
        fractions |= {f"mAP50 {size}": metrics["sizes"][size]["map50"] for size in SIZES}
    return {name: 100 * fraction for name, fraction in fractions.items() if fraction is not None}
