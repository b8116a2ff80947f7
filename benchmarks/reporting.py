"""The arguments and the output that all benchmarks share."""

import argparse
import json
import platform
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from tabulate import tabulate

from tfdefect.cpu import CORES, instruction_set


def new_parser(description: str | None, name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks", name), help="default: %(default)s")
    return parser


def in_percent(scores: Mapping[str, float | None]) -> dict[str, float]:
    """What `quick_score` gives, as the columns of a table."""
    return {"mAP50": 100 * (scores["map50"] or 0), "AP50-95": 100 * (scores["ap"] or 0)}


def report(out: Path, rows: Sequence[Mapping[str, object]], *notes: str) -> None:
    """Print a Markdown table with its command and hardware, and keep it as `table.md` and `table.json`."""
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.is_file() else None
    hardware = f"{CORES} core{'s' * (CORES > 1)} of {named[1] if named else platform.processor()} ({instruction_set()})"
    command = shlex.join(["python", "-m", f"benchmarks.{Path(sys.argv[0]).stem}", *sys.argv[1:]])
    table = tabulate(rows, "keys", "pipe", floatfmt=".2f", missingval="–")
    text = "\n\n".join([table, f"`{command}`, on {hardware}.", *notes])
    out.mkdir(parents=True, exist_ok=True)
    (out / "table.md").write_text(text + "\n", encoding="utf-8")
    content = {"command": command, "hardware": hardware, "notes": notes, "rows": rows}
    (out / "table.json").write_text(json.dumps(content, indent=1), encoding="utf-8")
    print(text)
