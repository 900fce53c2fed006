"""The report's figures. None tells things apart by colour alone, and none grows with the stream."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC
from math import ceil
from typing import Any, Final

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure as MatplotlibFigure
from matplotlib.ticker import EngFormatter, MaxNLocator

from hitstream.report.dates import Line
from hitstream.report.page import Figure
from hitstream.scoreboard.statistics import CRITICAL

Pair = tuple[str, str]
# Okabe and Ito's colours, which stay distinct under the usual kinds of colour blindness.
BLUE, ORANGE, GREY, INK = "#0072b2", "#e69f00", "#c9cfd6", "#1c2430"
LINES: Final = (
    (BLUE, "-"),
    ("#d55e00", "--"),
    ("#009e73", "-."),
    ("#000000", ":"),
    ("#cc79a7", "-"),
    (ORANGE, "--"),
)
WIDTH: Final = 9.6
LONGEST_LABEL: Final = 30
DATES: Final[dict[str, Any]] = {
    "formats": ["%Y", "%b\n%Y", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"],
    "zero_formats": ["%Y", "%b\n%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"],
    "offset_formats": ["", "", "%Y", *["%d %b %Y, UTC"] * 3],
}
"""For ticks that are years, months, days, hours, minutes and seconds apart."""
STYLE: Final[dict[Any, Any]] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.labelpad": 7,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa5b3",
    "svg.fonttype": "none",
    "svg.hashsalt": "hitstream",
    # A model's name is text, whatever dollar signs it has.
    "text.parse_math": False,
    "text.usetex": False,
}


class Canvas(MatplotlibFigure):
    def _repr_png_(self) -> bytes:
        """So that a notebook shows it, whether or not pyplot has been imported."""
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


def hit_rate_figure(lines: Mapping[str, Line], cutoff: int, dated: bool) -> Figure:
    """One plot; for many models, a panel each with the others behind."""
    label = f"HitRate@{cutoff}"

    def together(canvas: Canvas) -> None:
        (axes,) = _panels(canvas, 1, label, dated)
        for line, (colour, dashes) in zip(lines.values(), LINES, strict=False):
            axes.plot(*line, color=colour, linestyle=dashes, linewidth=1.5, marker="o" * (len(line[0]) == 1))
        axes.set_ylim(bottom=0)
        # In the order in which the lines end, from the top.
        order = np.argsort([-rates[-1] for _, rates in lines.values()])
        names = [_short(name) for name in lines]
        handles, labels = [axes.lines[place] for place in order], [names[place] for place in order]
        axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handlelength=3)

    def apart(canvas: Canvas) -> None:
        panels = _panels(canvas, len(lines), label, dated)
        for axes, (name, line) in zip(panels, lines.items(), strict=True):
            for places, rates in lines.values():
                axes.plot(places[::5], rates[::5], color=GREY, linewidth=0.6)
            axes.plot(*line, color=BLUE, linewidth=1.5)
            axes.set_title(_short(name))
        panels[0].set_ylim(bottom=0)

    height, draw = (3.3, together) if len(lines) <= len(LINES) else (_height(len(lines)), apart)
    return _figure("hit-rate", f"Each model's moving {label} along the stream", height, draw)


def verdict_figure(pairs: Mapping[Pair, Mapping[str, Any]]) -> Figure:
    """`pairs` have their `difference` and `interval` as the first model's lead."""

    def draw(canvas: Canvas) -> None:
        axes = canvas.subplots()
        axes.axvline(0, color=INK, linewidth=0.8)
        for row, pair in enumerate(pairs.values()):
            colour, face = (BLUE, BLUE) if pair["winner"] else ("#6b7685", "white")
            if pair["interval"]:
                axes.plot(np.multiply(pair["interval"], 100), [row, row], color=colour, linewidth=2)
            axes.plot(pair["difference"] * 100, row, "o", color=colour, markerfacecolor=face)
        _name_rows(axes, list(pairs))
        axes.set_xlabel("Lead of the first model, in points of hit rate. Hollow: no verdict")

    return _figure("verdicts", "Differences in hit rate, with their intervals", 0.7 + 0.25 * len(pairs), draw)


def mcnemar_figure(timelines: Mapping[Pair, Line], dated: bool) -> Figure:
    def draw(canvas: Canvas) -> None:
        panels = _panels(canvas, len(timelines), "McNemar's M", dated)
        for axes, ((a, b), (places, values)) in zip(panels, timelines.items(), strict=True):
            for side, colour in ((1, BLUE), (-1, ORANGE)):
                beyond = side * np.maximum(side * values, CRITICAL)
                axes.fill_between(places, side * CRITICAL, beyond, color=colour, alpha=0.35, linewidth=0)
                axes.axhline(side * CRITICAL, color=INK, linestyle="--", linewidth=0.6)
            axes.plot(places, values, color=INK, linewidth=0.8)
            axes.set_title(f"▲ {_short(a)}\n▼ {_short(b)}")
        reach = max(20, *(np.abs(values).max() for _, values in timelines.values())) * 1.5
        panels[0].set_yscale("symlog", linthresh=CRITICAL, linscale=0.6)
        levels = [level for level in (CRITICAL, 100, 10_000) if level < reach]
        ticks = [side * level for level in levels for side in (1, -1)]
        panels[0].set_yticks(ticks, [f"{abs(tick):,g}" for tick in ticks])
        panels[0].minorticks_off()
        panels[0].set_ylim(-reach, reach)

    return _figure("mcnemar", "McNemar's statistic along the stream", _height(len(timelines)) + 0.4, draw)


def mcnemar_strips(timelines: Mapping[Pair, Line], dated: bool) -> Figure:
    """A thin row for each pair, with only who is significantly ahead."""

    def draw(canvas: Canvas) -> None:
        (axes,) = _panels(canvas, 1, "", dated)
        for row, (places, values) in enumerate(timelines.values()):
            axes.plot(places[[0, -1]], [row, row], color=GREY, linewidth=0.8)
            bounds = np.concatenate([places[:1], places])
            for side, colour in ((1, BLUE), (-1, ORANGE)):
                changes = np.flatnonzero(np.diff(side * values > CRITICAL, prepend=False, append=False))
                spans = [(start, end - start) for start, end in bounds[changes].reshape(-1, 2)]
                axes.broken_barh(spans, (row, -0.42 * side), color=colour, linewidth=0)
        _name_rows(axes, list(timelines))
        axes.set_title("Above the line: the first model is significantly ahead. Below it: the second")

    height = 0.9 + 0.17 * len(timelines)
    return _figure("mcnemar-pairs", "Who is significantly ahead in each pair along the stream", height, draw)


def _figure(name: str, description: str, height: float, draw: Callable[[Canvas], None]) -> Figure:
    svg = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        canvas = Canvas(figsize=(WIDTH, height), layout="constrained")
        draw(canvas)
        canvas.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Figure(name, description, svg.getvalue(), canvas)


def _panels(canvas: Canvas, count: int, label: str, dated: bool) -> list[Axes]:
    """Up to three abreast, on the same scales, with the stream along the bottom."""
    columns = min(count, 3)
    grid = canvas.subplots(ceil(count / columns), columns, sharex=True, sharey=True, squeeze=False)
    panels: list[Axes] = list(grid.flat)
    for spare in panels[count:]:
        spare.remove()
    for axes in panels[::columns]:
        axes.set_ylabel(label)
    for axes in panels[count - columns : count]:
        axes.set_xlabel("" if dated else "Event")
        axes.tick_params(labelbottom=True)
    bottom = panels[0].xaxis
    if dated:
        bottom.set_major_locator(ticks := AutoDateLocator(UTC, 5 - columns, 3 + 9 // columns))  # type: ignore[no-untyped-call]
        bottom.set_major_formatter(ConciseDateFormatter(ticks, UTC, **DATES))  # type: ignore[no-untyped-call]
    else:
        bottom.set_major_formatter(EngFormatter(sep=""))
        bottom.set_major_locator(MaxNLocator(12 // columns, integer=True, steps=[1, 2, 5, 10]))
    return panels[:count]


def _height(panels: int) -> float:
    return 0.5 + 1.7 * ceil(panels / 3)


def _name_rows(axes: Axes, pairs: Sequence[Pair]) -> None:
    axes.set_yticks(range(len(pairs)), [f"{_short(a)} vs {_short(b)}" for a, b in pairs])
    axes.set_ylim(len(pairs) - 0.4, -0.6)
    axes.tick_params(left=False)
    axes.spines.left.set_visible(False)


def _short(name: str) -> str:
    """Long names tend to differ at their ends."""
    half = LONGEST_LABEL // 2
    return name if len(name) <= LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"
