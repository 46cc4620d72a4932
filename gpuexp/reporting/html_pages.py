"""What the HTML pages share: their templates, and plain SVG for traces and histories.

A history can have hundreds of charts, and matplotlib takes about 35 ms for each.
"""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import jinja2
from matplotlib.ticker import MaxNLocator

LEFT_MARGIN = 115
_GRID_COLOR, _LABEL_COLOR = "#e4e4e4", "#5c5c5c"
# By position, the label of each tick.
_Ticks = Mapping[float, str]
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def mark(tag: str, text: str = "", /, tooltip: str = "", **attributes: object) -> Element:
    """An SVG element. An underscore in an attribute's name stands for a hyphen."""
    element = Element(tag, {key.replace("_", "-"): str(value) for key, value in attributes.items()})
    element.text = text
    if tooltip:
        SubElement(element, "title").text = tooltip
    return element


def chart(
    name: str, marks: list[Element], size: tuple[int, int], x_ticks: _Ticks, y_ticks: _Ticks
) -> str:
    """Puts axes around marks that lie between (0, 0) and `size`. All text is escaped."""
    width, height = size
    box = f"{-LEFT_MARGIN} -22 {LEFT_MARGIN + width + 35} {height + 44}"
    svg = mark("svg", viewBox=box, role="img", aria_label=name, font_size=12, fill=_LABEL_COLOR)
    for x, text in x_ticks.items():
        svg.append(mark("path", d=f"M{x} 0V{height + 4}", stroke=_GRID_COLOR))
        svg.append(mark("text", text, x=x, y=height + 18, text_anchor="middle"))
    for y, text in y_ticks.items():
        svg.append(mark("path", d=f"M0 {y}H{width}", stroke=_GRID_COLOR))
        svg.append(mark("text", text, x=-8, y=y + 4, text_anchor="end"))
    svg.extend(marks)
    return tostring(svg, encoding="unicode")


def round_ticks(low: float, high: float, intervals: int) -> list[float]:
    """Round values that span the range, in at most about this many intervals."""
    return list(map(float, MaxNLocator(intervals, steps=[1, 2, 5, 10]).tick_values(low, high)))
