"""Accuracy of one model on large photos, seen whole and with tiles, by the objects' share of the photo's area."""

from __future__ import annotations

from pathlib import Path

from benchmarks.reporting import new_parser, report
from tfdefect.api.evaluate import evaluate
from tfdefect.api.predict import load
from tfdefect.evaluation.summary import percent


def main() -> None:
    parser = new_parser(__doc__, "tiling-accuracy")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split")
    parser.add_argument("--scales", type=float, nargs="*", default=[0.5], help="tile scales to try beside the default")
    arguments = parser.parse_args()
    predictor, rows = load(arguments.model), []
    for tiles in ("off", "auto", *arguments.scales):
        metrics = evaluate(predictor, arguments.data, split=arguments.split, tiles=tiles).metrics
        inspection = metrics["inspection"]
        rows.append(
            {
                "--tiles": str(tiles),
                "mAP50": percent(metrics["map50"]),
                "95% interval": " to ".join(map(percent, metrics["map50_interval"] or ())),
                **{f"{name} ({size['objects']})": percent(size["map50"]) for name, size in metrics["sizes"].items()},
                "defects found": f"{inspection['defects_found']} of {inspection['defects']}",
                "false alarms a photo": inspection["false_alarms_per_photo"],
            }
        )
    scale = predictor.metadata.scale
    report(arguments.out, rows, f"{metrics['photos']} photos. The model was trained at scale {scale:.2f}.")


if __name__ == "__main__":
    main()
