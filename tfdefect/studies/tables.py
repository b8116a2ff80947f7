"""A study's figures as tables: for reading, as Markdown, and as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from tabulate import tabulate

from tfdefect.studies.rows import HEADLINE, Comparison, Row

Table = list[list[str]]  # the first row is the header
NONE = "–"


def readable_tables(comparison: Comparison) -> dict[str, Table]:
    """By title. A paper's figure follows ours wherever it gives one, and gains are over the first row."""
    rows, (headline, overall), details = comparison.rows, (HEADLINE, "AP50-95"), comparison.accuracy_columns
    runs = ["runs", *(str(len(row.repeats) or NONE) for row in rows)]
    summary = [runs, *_columns(rows, [headline]), *_gains(rows), *_columns(rows, [overall])]
    measured = [row for row in rows if row.repeats]
    timed = [row for row in rows if row.cost]
    parts = {
        "Accuracy": (rows, summary),
        "In detail": (measured, _columns(measured, [name for name in details if name not in (headline, overall)])),
        "Cost": (timed, _columns(timed, comparison.cost_columns)),
    }
    return {
        title: [list(line) for line in zip(["variant", *(row.name for row in part)], *columns, strict=True)]
        for title, (part, columns) in parts.items()
        if columns
    }


def markdown(comparison: Comparison) -> str:
    parts = [f"# {_escaped(comparison.title)}"]
    for title, table in readable_tables(comparison).items():
        parts += [f"## {title}", format_table([list(map(_escaped, line)) for line in table], "pipe")]
    parts.append("\n".join(f"- {_escaped(note)}" for note in notes_of(comparison)))
    return "\n\n".join(parts) + "\n"


def format_table(table: Table, style: str = "simple") -> str:
    return tabulate(table, "firstrow", style, disable_numparse=True, colglobalalign="right", colalign=["left"])


def notes_of(comparison: Comparison) -> list[str]:
    repeated = any(len(row.repeats) > 1 for row in comparison.rows)
    spread = (
        "Figures are means over the runs, ± their standard deviation."
        if repeated
        else "One run each: a difference of a few points may be chance. Add seeds or folds to see the spread."
    )
    return [*comparison.notes, spread]


def summary_csv(comparison: Comparison) -> str:
    """A line a variant, with each column's mean, spread and published figure."""
    rows = comparison.rows
    columns: dict[str, Sequence[object]] = {
        "variant": [row.name for row in rows],
        "runs": [len(row.repeats) for row in rows],
    }
    for name in (*comparison.accuracy_columns, *comparison.cost_columns):
        columns[name] = [row.mean(name) for row in rows]
        if name not in comparison.cost_columns:
            columns[f"{name} spread"] = [row.spread(name) for row in rows]
        if any(name in row.paper for row in rows):
            columns[f"{name} paper"] = [row.paper.get(name) for row in rows]
    return _csv([list(columns), *zip(*columns.values(), strict=True)])


def repeats_csv(comparison: Comparison) -> str:
    """A line a run."""
    names = comparison.accuracy_columns
    lines = [
        [row.name, repeat.name, *map(repeat.figures.get, names)] for row in comparison.rows for repeat in row.repeats
    ]
    return _csv([["variant", "run", *names], *lines])


def _columns(rows: Sequence[Row], names: Iterable[str]) -> Table:
    columns = []
    for name in names:
        columns.append([name, *(_mean_and_spread(row, name) for row in rows)])
        if any(name in row.paper for row in rows):
            columns.append([f"{name}, paper", *(f"{row.paper[name]:g}" if name in row.paper else NONE for row in rows)])
    return columns


def _gains(rows: Sequence[Row]) -> Table:
    sides = {"gain": [row.mean(HEADLINE) for row in rows], "gain, paper": [row.paper.get(HEADLINE) for row in rows]}
    return [
        [name, NONE, *(NONE if value is None else f"{value - first:+z.1f}" for value in others)]
        for name, (first, *others) in sides.items()
        if first is not None and any(value is not None for value in others)
    ]


def _mean_and_spread(row: Row, column: str) -> str:
    mean, spread = row.mean(column), row.spread(column)
    if mean is None:
        return NONE
    figure = f"{mean:.2f}" if column in row.cost and mean < 10 else f"{mean:.1f}"
    return figure if spread is None else f"{figure} ± {spread:.1f}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))


def _csv(lines: Iterable[Iterable[object]]) -> str:
    """With a byte-order mark, by which Excel knows UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows([round(cell, 4) if isinstance(cell, float) else cell for cell in line] for line in lines)
    return "\ufeff" + text.getvalue()
