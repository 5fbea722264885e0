"""Training curves beside the level of chance."""

from typing import Any, Self

from ._axes import Axes, History, axes_or_new, history_of, plot_by_epoch

# For each metric: the axis label, the curves as (key, label, colour), and the key of chance.
_METRICS = {
    "loss": (
        "Contrastive loss",
        [("train_loss", "Training", "C0"), ("valid_loss", "Held out", "C1")],
        "chance_loss",
    ),
    "score": ("Mean reciprocal rank", [("valid_score", "Held out", "C1")], "chance_score"),
}


class TrainingCurveDisplay:
    """The loss or the held-out score by epoch, beside that of a constant encoder.

    Parameters
    ----------
    history : list of dict
        The ``history_`` of a fitted embedder.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The curves, with chance last.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sklearn_curl import ContrastiveEmbedder
    >>> from sklearn_curl.datasets import make_latent_classes
    >>> from sklearn_curl.plotting import TrainingCurveDisplay
    >>> X, _, groups = make_latent_classes(200, random_state=0)
    >>> embedder = ContrastiveEmbedder(temperature=0.5, max_epochs=3, random_state=0)
    >>> TrainingCurveDisplay.from_estimator(embedder.fit(X, groups=groups)).ax_.get_xlabel()
    'Epoch'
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
        if metric not in _METRICS:
            raise ValueError(f"metric must be 'loss' or 'score', got {metric!r}.")
        axis_label, curves, chance = _METRICS[metric]
        if not any(key in epoch for epoch in self.history for key, _, _ in curves):
            raise ValueError(
                f"The history has no {metric} to draw. The embedder must have trained for an "
                "epoch or more, and a score needs validation_fraction > 0."
            )
        ax = axes_or_new(ax)
        self.lines_ = [
            line
            for key, label, color in curves
            for line in plot_by_epoch(ax, self.history, key, label=label, color=color)
        ]
        self.lines_ += plot_by_epoch(
            ax, self.history, chance, label="Chance", color="gray", linestyle="--", marker=None
        )
        ax.set_ylabel(axis_label)
        ax.legend()
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, metric: str = "loss", ax: Axes | None = None
    ) -> Self:
        """Draw the curves of a fitted embedder.

        Parameters
        ----------
        estimator : ContrastiveEmbedder or Pipeline
            A fitted embedder, or a Pipeline that holds one.
        metric : {"loss", "score"}, default="loss"
            The training and held-out losses, or the held-out mean reciprocal rank. Held-out
            curves end early if their groups went back into training.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        TrainingCurveDisplay
            The display.
        """
        return cls(history=history_of(estimator)).plot(ax, metric=metric)
