"""Pieces of Plotly's figures, as plain data.

The browser draws them, so a chart costs a run no more than its JSON. Plotly's Python classes take
longer to import than a whole report takes to write, and are not used. A colour may be a variable
of `page.css`, which `charts.js` looks up, so that it follows the reader's light or dark theme.
"""

import html
import json
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from danetune.report.sheets import printable

Spec = dict[str, Any]

GREY, PALE, INK = "#8a93a3", "var(--pale)", "var(--ink)"
# Neighbours differ in lightness as well as in hue.
COLOURS = (
    *("var(--accent)", "#e8790c", "#0d9488", "#d6336c", "#38a3e8", "#7a9a01"),
    *("#9a5b2e", "#b25fd6", "#d4a800", "var(--navy)", "#f08a8a", "#5f6b7a"),
)
_SHADES = [[0, "var(--shade-low)"], [0.5, "var(--shade-middle)"], [1, "var(--shade-high)"]]
# The most letters in an axis's label, in a narrow chart's, and in a line of a hover.
_LABEL_LETTERS, _NARROW_LETTERS, _HOVER_LETTERS = 28, 14, 32


class Lines(tuple[str, ...]):
    """Text of several lines."""


class _Hover(str):
    """Text that is wrapped, so that it fits in a narrow chart."""


def shortened(names: Sequence[str], letters: int = _LABEL_LETTERS) -> list[str]:
    """Cuts the middle out of long names or, if that makes two equal, their common prefix."""
    half = letters // 2
    long = [name for name in names if len(name) > letters]
    short = {name: f"{name[:half]}…{name[1 - half :]}" for name in long}
    if len(set(short.values())) < len(short):
        alike = (len(set(column)) == 1 for column in zip(*long, strict=False))
        start = max([*alike, False].index(False) - half // 2, 0)
        short = {name: f"{'…' * bool(start)}{name[start : start + letters]}…" for name in long}
    return [short.get(name, name) for name in names]


def hover_names(names: Sequence[str]) -> list[str]:
    """Whole, unless they would fill the chart."""
    return shortened(names, 3 * _HOVER_LETTERS)


def axis(title: str, **more: Any) -> Spec:
    return {"title": {"text": title}, **more}


def named_axis(names: Sequence[str], title: str = "", **more: Any) -> Spec:
    """Labels positions 0, 1, 2... Plotly's categories would merge names, or parse numbers."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": shortened(names)}
    ticks["narrowtext"] = shortened(names, _NARROW_LETTERS)
    return axis(title, showgrid=False, **ticks | more)


def top_down_axis(names: Sequence[str], title: str = "") -> Spec:
    return named_axis(names, title, range=[len(names) - 0.5, -0.5])


def line(x: Any, y: Any, name: str, colour: str, **style: Any) -> Spec:
    return {"x": x, "y": y, "name": name, "mode": "lines", "line": {"color": colour, **style}}


def dots(x: Any, y: Any, name: str, colour: str, **style: Any) -> Spec:
    return {"x": x, "y": y, "name": name, "mode": "markers", "marker": {"color": colour, **style}}


def reference_line(x: Sequence[float], y: Sequence[float], name: str = "") -> Spec:
    """A dotted line to compare with."""
    quiet = {"hoverinfo": "skip", "showlegend": bool(name)}
    return line(x, y, name, GREY, dash="dot", width=1.2) | quiet


def vertical_line(x: float) -> Spec:
    """A shape: a line from the bottom of a chart to its top."""
    style = {"color": GREY, "width": 1, "dash": "dot"}
    return {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": style}


def error_bars(middle: float, low: float, high: float, colour: str) -> Spec:
    ends = {"array": [high - middle], "arrayminus": [middle - low]}
    return {**ends, "color": colour, "thickness": 1.5, "width": 4}


def hover_text(texts: str | Sequence[Any]) -> Spec:
    """One text for all of a trace's points, one for each, or a row of them for a heat map's."""
    return {"hovertext": _hovers(texts), "hoverinfo": "text"}


def _hovers(texts: str | Sequence[Any]) -> _Hover | list[Any]:
    return _Hover(texts) if isinstance(texts, str) else list(map(_hovers, texts))


def heatmap(values: np.ndarray, low: float, high: float, texts: Any = None) -> Spec:
    """values: [rows, columns], strongest at `high`, which may be the lesser."""
    trace = {"type": "heatmap", "z": values, "colorscale": _SHADES, "showscale": False}
    trace |= {"zmin": min(low, high), "zmax": max(low, high), "reversescale": high < low}
    trace |= {"xgap": 2, "ygap": 2, "hoverongaps": False}
    return trace | ({} if texts is None else {"text": texts, "texttemplate": "%{text}"})


def figure_json(traces: Sequence[Mapping[str, Any]], layout: Mapping[str, Any]) -> str:
    figure = _json_ready({"data": traces, "layout": layout})
    return json.dumps(figure, separators=(",", ":"), ensure_ascii=False, allow_nan=False)


def _json_ready(value: Any) -> Any:
    """Plotly interprets some HTML tags in any text, so every string is escaped here."""
    if isinstance(value, float | np.floating):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    if isinstance(value, _Hover):
        return _json_ready(Lines(textwrap.wrap(printable(value), _HOVER_LETTERS)))
    if isinstance(value, str):
        return html.escape(printable(value), quote=False)
    if isinstance(value, Lines):
        return "<br>".join(map(_json_ready, value))
    if isinstance(value, np.ndarray | np.generic):
        return _json_ready(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_json_ready, value))
    if isinstance(value, dict):
        return {key: _json_ready(inner) for key, inner in value.items()}
    return value
