"""One 20-megapixel photo from file to findings on the CPU: our own views and our tiles, against SAHI on those tiles.

All also look at the photo whole. SAHI keeps its own threshold; we work down to our score floor, which is more.
"""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.our_models import open_on_cpu
from benchmarks.peers.timing import seconds_per_call
from benchmarks.reporting import new_parser, report
from benchmarks.run_peer import interpreter, run_peer
from tfdefect.inference.views.tiles import OVERLAP_PARTS, tile_windows
from tfdefect.media.photos import read_photo


def main() -> None:
    parser = new_parser(__doc__, "large-photo")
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

    ours, theirs, sizes = [], [], set()
    for name, predictor in open_on_cpu(arguments.models):
        sizes.add(predictor.metadata.size)
        for tiles in ("auto", arguments.scale):
            predict = partial(predictor.predict, photo, tiles=tiles)
            (result,) = predict()
            seconds = seconds_per_call(predict, arguments.seconds)
            row = {"model": f"{name}, --tiles {tiles}", "views": result.tiles + 1, "boxes": len(result.detections)}
            ours.append(row | {"seconds": seconds})
    decoding = seconds_per_call(partial(read_photo, photo), arguments.seconds)
    height, width = (round(side / arguments.scale) for side in predictor.metadata.size)
    windows = sorted(tile_windows(np, arguments.size[::-1], (width, height)).tolist())
    for name, _, weights in (peer.partition("=") for peer in arguments.peers):
        side = max(predictor.metadata.size)
        peer = run_peer("sahi_tiles.py", weights, photo, height, width, side, 1 / OVERLAP_PARTS, arguments.seconds)
        if len(sizes) > 1 or sorted(peer["windows"]) != windows:
            raise SystemExit("These models do not look at the same tiles, so their times cannot be compared.")
        row = {"model": f"SAHI with {name}", "views": len(windows) + 1, "boxes": peer["boxes"]}
        theirs.append(row | {"seconds": peer["seconds"]})

    for row in ours:
        row["times the decoding"] = row["seconds"] / decoding
        row |= {f"ratio to {peer['model']}": peer["seconds"] / row["seconds"] for peer in theirs}
    report(arguments.out, ours + theirs, f"Tiles are {height} high and {width} wide. Decoding takes {decoding:.3f} s.")


if __name__ == "__main__":
    main()
