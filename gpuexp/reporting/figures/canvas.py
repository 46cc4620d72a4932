"""What every figure shares: its look, its axes, and how it becomes a file."""

import html
import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MultipleLocator, NullFormatter, NullLocator

from gpuexp.results.metrics.metric import SHARE, Metric
from gpuexp.support.units import without_trailing_zeros
from gpuexp.support.words import within_a_sentence

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#7F7F7F", "#000000")
MARKERS, COLOR_MAP = "os^Dv<>P", matplotlib.colormaps["viridis"]
INK, ALARM = "#333333", "#B2182B"
_WIDTH_IN, _HEIGHT_IN = 7.2, 3.6
_LOG_SPAN = 30
_MAX_LABEL = 48
_Item = TypeVar("_Item")
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "text.parse_math": False,  # a label's $ is text
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse Type 3
}
_HOVER_LINK = re.compile(r'<a xlink:href="hover:(\d+)"[^>]*>(.*?)</a>', re.DOTALL)


class Canvas:
    def __init__(self) -> None:
        self.figure, self.caption = Figure((_WIDTH_IN, _HEIGHT_IN), layout="constrained"), ""
        # The legend's entries: the data's, and after them those of peaks and other marks.
        self.legend: dict[str, Artist] = {}
        self.extra_legend: dict[str, Artist] = {}
        self._hover_texts: list[str] = []
        self._series: dict[str, int] = {}

    def style_of(self, name: str) -> tuple[str, str]:
        """The colour and the marker of a series, which are the same in every panel."""
        number = self._series.setdefault(name, len(self._series))
        return COLORS[number % len(COLORS)], MARKERS[number % len(MARKERS)]

    def hover(self, text: str) -> str:
        """A URL to give a mark, so that it shows this text under the pointer."""
        self._hover_texts.append(text)
        return f"hover:{len(self._hover_texts) - 1}"

    def rows(self, labels: Sequence[str], panels: int = 1, bars: int = 1) -> list[Axes]:
        """Panels side by side, with a row of so many bars for each label. See `row_pitch`."""
        self.figure.set_figheight(1.1 + 0.27 * len(labels) * bars)
        each = list(self.figure.subplots(1, panels, sharey=True, squeeze=False)[0])
        middles = [number * row_pitch(bars) + (bars - 1) / 2 for number in range(len(labels))]
        each[0].set_yticks(middles, list(map(shortened, labels)))
        each[0].set_ylim(max(middles, default=0) + bars / 2 + 0.1, -0.6)
        for axes in each:
            axes.grid(False, axis="y")
            axes.locator_params("x", nbins=max(2, 6 - panels))
        return each

    def first(self, points: Sequence[_Item], most: int, which: str = "come first") -> list[_Item]:
        """The caption says if there were more."""
        if len(points) > most:
            self.caption += f" Of {len(points)} points, these {most} {which}."
        return list(points[:most])

    def draw_legend(self) -> None:
        if entries := self.legend | self.extra_legend:
            labels = [shortened(label) for label in entries]
            columns = max(1, min(len(labels), 88 // (max(map(len, labels)) + 7)))
            self.figure.legend(entries.values(), labels, loc="outside lower center", ncols=columns)

    def color_bar(self, axes: Axes, metric: Metric, values: Sequence[float]) -> Normalize:
        """Returns the scale that takes a value to its place in COLOR_MAP."""
        scale = (LogNorm if spans_decades(values) else Normalize)(min(values), max(values))
        bar = self.figure.colorbar(ScalarMappable(scale, COLOR_MAP), ax=axes)
        assert bar.solids is not None
        bar.solids.set(rasterized=False, edgecolor="face")  # a report may load no image
        label_axis(bar.ax.yaxis, [metric])
        return scale

    def svg(self) -> str:
        text = self._saved("svg", {"Date": None, "Creator": None, "Format": None, "Type": None})

        def titled(link: re.Match[str]) -> str:
            return f"<g><title>{html.escape(self._hover_texts[int(link[1])])}</title>{link[2]}</g>"

        svg = _HOVER_LINK.sub(titled, text.decode(errors="replace"))
        return re.sub(r"[\x00-\x08\x0b-\x1f]", "", svg[svg.index("<svg") :])  # XML forbids these

    def pdf(self) -> bytes:
        for artist in self.figure.findobj():
            artist.set_url("")
        return self._saved("pdf", {"CreationDate": None})

    def _saved(self, file_format: str, metadata: dict[str, None]) -> bytes:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format=file_format, metadata=metadata)
        self.figure.set_layout_engine("none")  # the layout is slow, and serves every format
        return buffer.getvalue()


@contextmanager
def new_canvas(name: str) -> Iterator[Canvas]:
    """The caller's own matplotlib settings neither reach the figure nor change."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about glyphs that the font lacks
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({**_STYLE, "svg.hashsalt": name})
        yield Canvas()


def row_pitch(bars: int) -> float:
    """The distance between rows. A gap keeps each row's several bars together."""
    return bars + (0.35 if bars > 1 else 0)


def shortened(label: str) -> str:
    return label if len(label) <= _MAX_LABEL else f"{label[:20]}…{label[21 - _MAX_LABEL :]}"


def spans_decades(values: Sequence[float], span: float = _LOG_SPAN) -> bool:
    return min(values) > 0 and max(values) / min(values) >= span


def set_up_axis(
    axes: Axes,
    which: str,
    metrics: Sequence[Metric],
    values: Sequence[float],
    log: bool | None = None,
    from_zero: bool = True,
) -> None:
    """Call it after drawing. The scale is logarithmic if the values need it, and else linear."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    if log is None:
        log = spans_decades(values) and metrics[0].unit != SHARE
    if log:
        axes.set(**{f"{which}scale": "log"})
        axis.set_major_locator(LogLocator(subs=(1,) if spans_decades(values, 200) else (1, 2, 5)))
    elif from_zero and min(values) >= 0:
        axes.set(**{f"{which}lim": (0, max(1.08 * max(values), axis.get_view_interval()[1]))})
    label_axis(axis, metrics)


def label_axis(axis: Axis, metrics: Sequence[Metric]) -> None:
    lead, *others = metrics

    def tick(value: float, _: object) -> str:
        return without_trailing_zeros(lead.text(value, 4, with_unit=False))

    if lead.unit == "B" and axis.get_scale() == "log":
        axis.set_major_locator(LogLocator(base=4))
        axis.set_minor_locator(NullLocator())
    elif lead.unit == "B":
        # Bytes are printed in binary units, in which a decimal tick would read 9.31 GiB.
        first, second, *_ = axis.get_majorticklocs()
        low, high = sorted(axis.get_view_interval())
        exponent = min(math.ceil(math.log2(second - first)), math.floor(math.log2(high - low)))
        axis.set_major_locator(MultipleLocator(2.0**exponent))
    axis.set_major_formatter(FuncFormatter(tick))
    axis.set_minor_formatter(NullFormatter())
    titles = " and ".join([lead.label, *(within_a_sentence(metric.label) for metric in others)])
    has_one_unit = lead.fixed_unit and all(metric.unit == lead.unit for metric in others)
    axis.set_label_text(f"{titles}, {lead.unit}" if has_one_unit else titles)
