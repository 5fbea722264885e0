"""The displays of an embedder's history: its training curves, and the paper's bound."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._utils.wrappers import steps_of
from ._axes import Axes, PlainDisplay, axes_or_new

History = Sequence[Mapping[str, float]]

_CHANCE = {"color": "gray", "linestyle": "--", "marker": None}
_HELD_OUT = {"label": "Held out", "color": "C1"}
_AXIS_LABELS = {"loss": "Contrastive loss", "score": "Mean reciprocal rank"}
# For each metric, the look of each entry of the history. The first entry is required.
_CURVES: dict[str, dict[str, dict[str, Any]]] = {
    "loss": {
        "train_loss": {"label": "Training", "color": "C0"},
        "valid_loss": _HELD_OUT,
        "chance_loss": {"label": "Chance in training", **_CHANCE},
    },
    "score": {"valid_score": _HELD_OUT, "chance_score": {"label": "Chance", **_CHANCE}},
}
# Each key is an attribute of a LossReport, and its name in the history.
CURVES = {
    "unsupervised_loss": {"label": "Unsupervised loss", "color": "C0"},
    "bound": {"label": "Bound on the supervised loss", "color": "C3", "linestyle": "--"},
    "mean_classifier_loss": {"label": "Supervised loss (mean classifier)", "color": "C2"},
}


class TrainingCurveDisplay:
    """The loss or the held-out score by epoch, beside that of a constant encoder.

    Held-out curves end early if their groups went back into training.

    Parameters
    ----------
    history : list of dict
        The ``history_`` of a fitted embedder.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The curves, with chance last.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    """

    def __init__(self, *, history: History) -> None:
        self.history = history

    def plot(self, ax: Axes | None = None, *, metric: str = "loss") -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        metric : {"loss", "score"}, default="loss"
            The training and held-out losses, or the held-out mean reciprocal rank.

        Returns
        -------
        TrainingCurveDisplay
            This display.
        """
        if metric not in _CURVES:
            raise ValueError(f"metric must be 'loss' or 'score', got {metric!r}.")
        curves = _CURVES[metric]
        if not any(next(iter(curves)) in epoch for epoch in self.history):
            raise ValueError(
                f"The history has no {metric} to draw. The embedder must have trained for an "
                "epoch or more, and a score needs validation_fraction > 0."
            )
        ax = axes_or_new(ax)
        self.lines_ = _plot_by_epoch(ax, self.history, curves)
        ax.set_ylabel(_AXIS_LABELS[metric])
        ax.legend(loc="best" if metric == "loss" else "center right")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, metric: str = "loss", ax: Axes | None = None
    ) -> Self:
        """Draw the curves of a fitted embedder.

        Parameters
        ----------
        estimator : ContrastiveEmbedder, Pipeline or search
            A fitted embedder, or what holds one.
        metric, ax : optional
            As in `plot`.

        Returns
        -------
        TrainingCurveDisplay
            The display.
        """
        return cls(history=_history_of(estimator)).plot(ax, metric=metric)


class BoundCurveDisplay(PlainDisplay):
    """The supervised loss by epoch, beside the unsupervised loss and the bound made from it.

    Parameters
    ----------
    history : list of dict
        The ``history_`` of an embedder that was fitted with a :class:`BoundRecorder`.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The unsupervised loss, the bound and the supervised loss.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.
    """

    def __init__(self, *, history: History) -> None:
        self.history = history

    def _draw(self, ax: Axes | None) -> Axes:
        if not any("bound" in epoch for epoch in self.history):
            raise ValueError(
                "The history holds no bound. Fit the embedder with callbacks=[BoundRecorder(X, y)]."
            )
        ax = axes_or_new(ax)
        self.lines_ = _plot_by_epoch(ax, self.history, CURVES)
        ax.set_ylabel("Loss (a constant encoder has 1)")
        ax.set_ylim(0, 1.1 * ax.dataLim.ymax)
        ax.legend()
        return ax

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw the curves of a fitted embedder.

        Parameters
        ----------
        estimator : ContrastiveEmbedder, Pipeline or search
            An embedder that was fitted with a :class:`BoundRecorder`, or what holds one.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        BoundCurveDisplay
            The display.
        """
        return cls(history=_history_of(estimator)).plot(ax)


def _history_of(estimator: Any) -> History:
    histories = [step.history_ for step in steps_of(estimator) if hasattr(step, "history_")]
    if not histories:
        raise ValueError(
            f"This {type(estimator).__name__} has no history_. Pass a fitted ContrastiveEmbedder, "
            "or a fitted Pipeline or search that holds one."
        )
    return histories[-1]


def _plot_by_epoch(ax: Axes, history: History, styles: Mapping[str, Any]) -> list[Any]:
    """Draw those entries of a history that were recorded, and return their lines."""
    epochs, lines = [epoch["epoch"] for epoch in history], []
    for key, style in styles.items():
        values = np.array([epoch.get(key, np.nan) for epoch in history], dtype=float)
        if n_values := np.isfinite(values).sum():
            lines += ax.plot(epochs, values, **{"marker": "." if n_values <= 30 else None} | style)
    ax.set_xlabel("Epoch")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return lines
