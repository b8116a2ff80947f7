"""One 20-megapixel photo from file to merged boxes on the CPU: our tiler against SAHI, on the same tiles.

Both also look at the photo whole. SAHI keeps its own threshold; we work down to our score floor, which is more.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.our_models import open_on_cpu
from benchmarks.peers.timing import seconds_per_call
from benchmarks.reporting import new_parser, report
from benchmarks.run_peer import interpreter, run_peer
from tfdefect.inference.predictor import Predictor
from tfdefect.inference.tile_geometry import OVERLAP
from tfdefect.inference.tiling import Tiler
from tfdefect.media.photos import read_photo


def count_boxes(predictor: Predictor, photo: Path, scale: float) -> int:
    found = next(predictor.detect([read_photo(photo)], tiles=scale))
    return int((found.scores >= np.array(predictor.metadata.thresholds)[found.labels]).sum())


def main() -> None:
    parser = new_parser(__doc__, "tiled-photo")
    add = parser.add_argument
    add("models", type=Path, nargs="+", metavar="MODEL", help="our run folders or exports, of one input size")
    add("--photo", type=Path, required=True, help="it is resized to --size")
    add("--peers", nargs="+", required=True, metavar="NAME=WEIGHTS", help="Ultralytics weights or exports")
    add("--size", type=int, nargs=2, default=[3648, 5472], metavar=("HEIGHT", "WIDTH"))
    add("--scale", type=float, default=1.0, help="input pixels per photo pixel")
    add("--seconds", type=float, default=5.0, help="of timing for each figure, or six passes if those take longer")
    arguments = parser.parse_args()
    interpreter("sahi_tiles.py")
    arguments.out.mkdir(parents=True, exist_ok=True)
    photo = arguments.out / "photo.jpg"
    Image.fromarray(read_photo(arguments.photo)).resize(arguments.size[::-1]).save(photo, quality=95)

    ours, theirs, tilings = [], [], set()
    for name, predictor in open_on_cpu(arguments.models):
        tiler = Tiler.for_model(predictor.metadata, arguments.scale)
        tilings.add(frozenset(map(tuple, tiler.windows(*arguments.size)[1:].tolist())))
        boxes = count_boxes(predictor, photo, arguments.scale)
        seconds = seconds_per_call(
            lambda model=predictor: count_boxes(model, photo, arguments.scale), arguments.seconds
        )
        ours.append({"model": name, "boxes": boxes, "seconds": seconds})
    for name, _, weights in (peer.partition("=") for peer in arguments.peers):
        side = max(predictor.metadata.size)
        peer = run_peer("sahi_tiles.py", weights, photo, *tiler.tile, side, OVERLAP, arguments.seconds)
        tilings.add(frozenset(map(tuple, peer["windows"])))
        theirs.append({"model": f"SAHI with {name}", "boxes": peer["boxes"], "seconds": peer["seconds"]})
    if len(tilings) > 1:
        raise SystemExit("These models do not look at the same tiles, so their times cannot be compared.")

    rows = [row | {f"ratio to {peer['model']}": peer["seconds"] / row["seconds"] for peer in theirs} for row in ours]
    note = f"{len(tilings.pop())} tiles, {tiler.tile[0]} high and {tiler.tile[1]} wide, and the whole photo."
    report(arguments.out, rows + theirs, note)


if __name__ == "__main__":
    main()
