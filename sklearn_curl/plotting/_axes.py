"""What the displays share. This is the only module that imports matplotlib, and it does so late."""

import re
from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray

Axes = Any  # matplotlib.axes.Axes

AS_TYPED = {"parse_math": False, "usetex": False}  # the style of any text of the user's
_UNNAMED = re.compile(r"(_child\d+|_nolegend_)?")  # matplotlib's own labels


class PlainDisplay:
    """A display whose ``plot`` has no options."""

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        object
            This display.
        """
        self.ax_ = self._draw(ax)
        self.figure_ = self.ax_.figure
        return self

    def _draw(self, ax: Axes | None) -> Axes:
        raise NotImplementedError


def pyplot() -> Any:
    """Import and return ``matplotlib.pyplot``."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plotting needs matplotlib, which comes with the extra 'plot'. In a clone of "
            'sklearn_curl, run: pip install ".[plot]"'
        ) from error
    return pyplot


def axes_or_new(ax: Axes | None) -> Axes:
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax


def show_legend(ax: Axes, **style: Any) -> None:
    """Show each label as it is. matplotlib would drop "_other", and read "$5-$9" as a formula."""
    artists = (*ax.collections, *ax.lines, *ax.patches)
    named = [artist for artist in artists if not _UNNAMED.fullmatch(artist.get_label())]
    legend = ax.legend(named, [artist.get_label() for artist in named], **style)
    for text in (legend.get_title(), *legend.get_texts()):
        text.set(**AS_TYPED)


def plot_with_band(ax: Axes, x: ArrayLike, mean: NDArray, std: NDArray, **style: Any) -> Any:
    """Draw a curve in a band of one standard deviation, and return the line."""
    (line,) = ax.plot(x, mean, **{"marker": "o"} | style)
    ax.fill_between(x, mean - std, mean + std, color=line.get_color(), alpha=0.15, linewidth=0)
    return line


def tick_at(ax: Axes, values: Sequence[float]) -> None:
    """Tick the x axis at these values, on a logarithmic scale if they span enough."""
    if 0 < 8 * min(values) <= max(values):
        ax.set_xscale("log")
    if len(values) <= 12:
        ax.set_xticks(values, [f"{value:g}" for value in values])
        ax.set_xticks([], minor=True)
