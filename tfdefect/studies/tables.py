"""A study's results as tables: formatted for display, as Markdown, and as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from tfdefect.studies.rows import MAIN_METRIC, Comparison, ComparisonRow
from tfdefect.tables import text_table

Table = list[list[str]]  # the first row is the header
DASH = "–"  # in place of an undefined value


def display_tables(comparison: Comparison) -> dict[str, Table]:
    """By title. A paper's value follows ours wherever it gives one, and gains are over the first row."""
    rows = comparison.rows
    details = [name for name in comparison.accuracy_columns if name not in (MAIN_METRIC, "AP50-95")]
    runs = ["runs", *(str(len(row.runs) or DASH) for row in rows)]
    summary = [runs, *_columns(rows, [MAIN_METRIC]), *_gains(rows), *_columns(rows, ["AP50-95"])]
    measured = [row for row in rows if row.runs]
    timed = [row for row in rows if row.cost]
    parts = {
        "Accuracy": (rows, summary),
        "In detail": (measured, _columns(measured, details)),
        "Cost": (timed, _columns(timed, comparison.cost_columns)),
    }
    return {
        title: [list(line) for line in zip(["variant", *(row.name for row in part)], *columns, strict=True)]
        for title, (part, columns) in parts.items()
        if columns
    }


def markdown(comparison: Comparison) -> str:
    parts = [f"# {_escape_markdown(comparison.title)}"]
    for title, table in display_tables(comparison).items():
        parts += [f"## {title}", text_table([list(map(_escape_markdown, line)) for line in table], "pipe")]
    parts.append("\n".join(f"- {_escape_markdown(note)}" for note in table_notes(comparison)))
    return "\n\n".join(parts) + "\n"


def table_notes(comparison: Comparison) -> list[str]:
    if any(len(row.runs) > 1 for row in comparison.rows):
        note = "Figures are means over the runs, ± their standard deviation."
    else:
        note = "One run each: a difference of a few points may be chance. Add seeds or folds to see the spread."
    return [*comparison.notes, note]


def summary_csv(comparison: Comparison) -> str:
    """A row per variant, with each column's mean, standard deviation and published value."""
    rows = comparison.rows
    columns: dict[str, Sequence[object]] = {
        "variant": [row.name for row in rows],
        "runs": [len(row.runs) for row in rows],
    }
    for name in (*comparison.accuracy_columns, *comparison.cost_columns):
        columns[name] = [row.mean(name) for row in rows]
        if name not in comparison.cost_columns:
            columns[f"{name} spread"] = [row.std(name) for row in rows]
        if any(name in row.paper for row in rows):
            columns[f"{name} paper"] = [row.paper.get(name) for row in rows]
    return _csv([list(columns), *zip(*columns.values(), strict=True)])


def runs_csv(comparison: Comparison) -> str:
    """A row per run."""
    names = comparison.accuracy_columns
    lines = [[row.name, run.name, *map(run.metrics.get, names)] for row in comparison.rows for run in row.runs]
    return _csv([["variant", "run", *names], *lines])


def _columns(rows: Sequence[ComparisonRow], names: Iterable[str]) -> Table:
    columns = []
    for name in names:
        columns.append([name, *(_format_cell(row, name) for row in rows)])
        if any(name in row.paper for row in rows):
            columns.append([f"{name}, paper", *(f"{row.paper[name]:g}" if name in row.paper else DASH for row in rows)])
    return columns


def _gains(rows: Sequence[ComparisonRow]) -> Table:
    ours, published = [row.mean(MAIN_METRIC) for row in rows], [row.paper.get(MAIN_METRIC) for row in rows]
    return [
        [name, DASH, *(DASH if value is None else f"{value - first:+z.1f}" for value in others)]
        for name, (first, *others) in (("gain", ours), ("gain, paper", published))
        if first is not None and any(value is not None for value in others)
    ]


def _format_cell(row: ComparisonRow, column: str) -> str:
    mean, std = row.mean(column), row.std(column)
    if mean is None:
        return DASH
    text = f"{mean:.2f}" if column in row.cost and mean < 10 else f"{mean:.1f}"
    return text if std is None else f"{text} ± {std:.1f}"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))


def _csv(lines: Iterable[Iterable[object]]) -> str:
    """With a byte-order mark, by which Excel knows UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows([round(cell, 4) if isinstance(cell, float) else cell for cell in line] for line in lines)
    return "\ufeff" + text.getvalue()
