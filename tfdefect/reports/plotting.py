"""What all Matplotlib plots share. They are plain figures and do not touch pyplot's global state."""

import io
import warnings
from collections.abc import Mapping

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfdefect.reports.page import data_uri

FIGSIZE = (5.6, 3.8)  # inches


def new_plot(
    title: str, xlabel: str, ylabel: str = "", *, figsize: tuple[float, float] = FIGSIZE, grid: bool = True
) -> tuple[Figure, Axes]:
    figure = Figure(figsize=figsize, layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    if grid:
        axes.grid(color="#e6e9ee")
    return figure, axes


def escape_label(text: str) -> str:
    """A user's text as a Matplotlib label: `$` would start a formula, and a leading `_` would hide a legend entry."""
    return ("\u200b" if text.startswith("_") else "") + text.replace("$", r"\$")


def figure_uris(figures: Mapping[str, Figure]) -> dict[str, str]:
    """Each figure as an SVG `data:` URI. Text stays text, so that the browser's fonts cover any script."""
    uris = {}
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tfdefect"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        for name, figure in figures.items():
            encoded = io.BytesIO()
            figure.savefig(encoded, format="svg", metadata={"Date": None, "Creator": None})
            uris[name] = data_uri("image/svg+xml", encoded.getvalue())
    return uris
