"""Matplotlib configuration for small, fast SVG figures whose text stays selectable.

Margins are computed here, since Matplotlib's own layout engines draw each figure twice.
"""

import io
import re
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

TEXT_COLOUR, MUTED_COLOUR, PALE_COLOUR, GRID_COLOUR = "#1c2733", "#5b6876", "#b9c4cf", "#e6eaee"
BLUE, GREEN, AMBER, RED = "#1f5fa8", "#1b7f6b", "#dd9a26", "#c4502f"
COLOURS = (BLUE, AMBER, GREEN, RED, "#7d5ba6", "#4db1d6")
FIGURE_WIDTH = 340  # points: the text keeps its size on a phone, and fits a journal's column
CHARACTER_WIDTH = 5.6  # points, for a Latin letter
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "raysearch",
    "text.parse_math": False,
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": TEXT_COLOUR,
    "axes.labelcolor": MUTED_COLOUR,
    "axes.edgecolor": PALE_COLOUR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # an automatic position would measure every tick label
    "grid.color": GRID_COLOUR,
    "xtick.color": MUTED_COLOUR,
    "ytick.color": MUTED_COLOUR,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
    "lines.markeredgewidth": 0,
}
FONTS = "Helvetica, Arial, 'Liberation Sans', sans-serif"
_watermark: ContextVar[str] = ContextVar("watermark")
_pdf_by_svg: ContextVar[dict[str, bytes] | None] = ContextVar("pdf_by_svg")
PDF_FONTS = ("Helvetica", "Arial", "Liberation Sans", "DejaVu Sans")
CJK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Microsoft YaHei", "PingFang SC")


@contextmanager
def use_plot_style(watermark: str, pdf_by_svg: dict[str, bytes] | None = None) -> Iterator[None]:
    """Replace the user's rcParams with `STYLE`. Figures must be drawn in this context.

    If `pdf_by_svg` is not None, each figure is also rendered into it.
    """
    _watermark.set(watermark)
    _pdf_by_svg.set(pdf_by_svg)
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        # The browser renders the text, so glyphs missing from Matplotlib's fonts are harmless.
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        yield


def create_axes(
    height: float = 240,
    left: float = 56,
    right: float = 14,
    top: float = 14,
    width: float = FIGURE_WIDTH,
) -> Axes:
    """Create a figure with one `Axes`. All sizes are in points."""
    bottom = 38
    figure = Figure(figsize=(width / 72, height / 72), dpi=72)
    box = (left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height)
    axes = figure.add_axes(box)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_label_coords(0, 0)  # as for axes.titley; `set_axis_labels` draws the label
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(
            FuncFormatter(lambda _, index, axis=axis: _format_tick_labels(axis)[index or 0])
        )
    return axes


def set_axis_labels(axes: Axes, x_label: str, y_label: str = "") -> None:
    width, height = axes.figure.bbox.size
    box, style = (
        axes.get_position(),
        {"color": MUTED_COLOUR, "ha": "center", "rotation_mode": "anchor"},
    )
    max_width = min(box.x0 + box.x1, 2 - box.x0 - box.x1) * width
    axes.figure.text(
        (box.x0 + box.x1) / 2, 7 / height, truncate_to_width(x_label, max_width), fontdict=style
    )
    if y_label:
        y_centre = (box.y0 + box.y1) / 2
        axes.figure.text(
            11 / width,
            y_centre,
            truncate_to_width(y_label, height - 30),
            fontdict=style,
            rotation=90,
        )


def apply_log_scale(axes: Axes, axis_name: str, values: np.ndarray) -> bool:
    """Use a log scale if `values` are positive and span a factor of 20. Return whether so."""
    values = values[np.isfinite(values)]
    if not len(values) or values.min() <= 0 or values.max() < 20 * values.min():
        return False
    axes.set(**{f"{axis_name}scale": "log"})
    axis: Axis = getattr(axes, f"{axis_name}axis")
    steps = (1, 3) if values.max() < 1000 * values.min() else (1,)
    axis.set_major_locator(LogLocator(subs=steps, numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_compact(value)))
    return True


def format_compact(value: float, digits: int = 3) -> str:
    text = f"{value:.{max(digits, 4) if abs(value) >= 999 else digits}g}"
    for size, suffix in ((1e3, "k"), (1e6, "M"), (1e9, "B"), (1e12, "T")):
        if max(size * 0.9995, 1e4) <= abs(value) < 1e15:
            text = f"{value / size:.{digits}g}{suffix}"
    return text.replace("-", "\u2212")


def _format_tick_labels(axis: Axis) -> list[str]:
    """Format the major ticks with enough significant digits to resolve their spacing."""
    values = axis.get_majorticklocs()
    step = np.abs(np.diff(values)).min(initial=np.abs(values).max()) or 1.0
    digits = int(np.log10(np.abs(values).max() or 1) // 1 - np.log10(step * 1.001) // 1) + 1
    return [
        format_compact(value * (abs(value) > 1e-6 * step) + 0.0, max(digits, 3)) for value in values
    ]


def estimate_text_width(text: str) -> float:
    return CHARACTER_WIDTH * sum(
        1.8 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text
    )


def truncate_to_width(text: object, max_width: float) -> str:
    """Return one printable line of at most `max_width` points.

    The middle is removed, since long names often differ only at the end.
    """
    line = "".join(c if c.isprintable() else " " for c in str(text))
    length = min(len(line), int(max_width / CHARACTER_WIDTH))
    truncated = line
    while estimate_text_width(truncated[: length + 9]) > max_width and length > 2:
        length -= 1
        truncated = f"{line[: length - length // 3]}…{line[len(line) - length // 3 :]}"
    return truncated


def render_svg(axes: Axes) -> str:
    figure = axes.get_figure(root=True)
    if not isinstance(figure, Figure):
        raise TypeError("axes must belong to a Figure.")
    if watermark := _watermark.get():
        figure.text(0.995, 0.995, watermark, ha="right", va="top", size=8, color=RED)
    buffer = io.StringIO()
    empty_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    FigureCanvasSVG(figure).print_svg(buffer, metadata=empty_metadata)
    svg = buffer.getvalue()
    # Remove group IDs, which would collide between the figures of one page.
    svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    svg = re.sub(r"(<text [^>]*?)'DejaVu Sans', sans-serif", rf"\1{FONTS}", svg)
    svg = re.sub(r"<[^>]+>", lambda tag: re.sub(r"(\.\d\d)\d+", r"\1", tag[0]), svg)
    if (pdf_by_svg := _pdf_by_svg.get()) is not None:
        pdf_by_svg[svg] = _render_pdf(figure)
    return svg


def _render_pdf(figure: Figure) -> bytes:
    texts, installed = figure.findobj(Text), set(get_font_names())
    characters = "".join(text.get_text() for text in texts)
    has_cjk = any(unicodedata.east_asian_width(character) in "WF" for character in characters)
    for text in texts:
        text.set_fontfamily([f for f in PDF_FONTS + CJK_FONTS * has_cjk if f in installed])
    buffer = io.BytesIO()
    # Journals ask for TrueType (42), which Matplotlib cannot embed from CJK font collections.
    with matplotlib.rc_context({"pdf.fonttype": 3 if has_cjk else 42}):
        figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})
    return buffer.getvalue()
