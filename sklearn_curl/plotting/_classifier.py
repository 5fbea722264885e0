"""The displays of a few-shot classifier: its report, and what abstaining buys."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._classification import lower_bound, surest_first
from .._utils.wrappers import steps_of
from ._axes import AS_TYPED, Axes, PlainDisplay, axes_or_new

_WITHOUT_GROUPS = ("input", "input, unscaled", "pretrained", "blend without groups")


class FewShotReportDisplay(PlainDisplay):
    """The held-out accuracy of each part of a classifier, with its interval and its weight.

    Grey bars are what you have without groups, and the dashed line is the best of them. The groups
    helped if the blend's whole interval lies to the right of it.

    Parameters
    ----------
    report : list of dict
        The ``report_`` of a fitted :class:`~sklearn_curl.FewShotClassifier`.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        A bar for each entry of the report.
    intervals_ : matplotlib LineCollection
        A line from ``low`` to ``high`` for each entry.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn_curl.plotting import FewShotReportDisplay
    >>> report = [
    ...     {"name": "input", "weight": 0.2, "accuracy": 0.5},
    ...     {"name": "learned", "weight": 0.8, "accuracy": 0.7},
    ...     {"name": "blend", "weight": 1.0, "accuracy": 0.75},
    ... ]
    >>> FewShotReportDisplay(report=report).plot().ax_.get_title()
    'The blend against the best view without groups: +25 points'
    """

    def __init__(self, *, report: Sequence[Mapping[str, Any]]) -> None:
        self.report = report

    def _draw(self, ax: Axes | None) -> Axes:
        names = [entry["name"] for entry in self.report]
        accuracies = 100 * np.array([entry["accuracy"] for entry in self.report])
        if np.isnan(accuracies).all():
            raise ValueError(
                "The report has no accuracies, since no label could be held out. Give at least two "
                "classes a second label, in another group."
            )
        is_plain = np.isin(names, _WITHOUT_GROUPS)
        colors = [*np.where(is_plain, "gray", "C0")[:-1], "C1"]
        low, high = (
            100 * np.array([entry.get(end, np.nan) for entry in self.report])
            for end in ("low", "high")
        )

        ax = axes_or_new(ax)
        self.bars_ = ax.barh(range(len(names)), accuracies, color=colors)
        ax.set_yticks(range(len(names)), names, **AS_TYPED)
        self.intervals_ = ax.hlines(range(len(names)), low, high, color="black", linewidth=1)
        for place, entry in enumerate(self.report):
            if not entry["name"].startswith("blend"):
                ax.text(103, place, f"weight {entry['weight']:.0%}", va="center", fontsize="small")
        baseline = accuracies[is_plain].max()
        ax.axvline(baseline, color="gray", linestyle="--", zorder=0)
        gain = accuracies[-1] - baseline
        ax.set_title(
            f"The blend against the best view without groups: {gain:+.0f} points", fontsize="medium"
        )
        ax.set(xlabel="Held-out accuracy (%)", xlim=(0, 125), xticks=range(0, 101, 20))
        ax.yaxis.set_inverted(True)
        return ax

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw the report of a fitted classifier.

        Parameters
        ----------
        estimator : FewShotClassifier, Pipeline or search
            A fitted classifier, or a Pipeline or search that ends in one.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        FewShotReportDisplay
            The display.
        """
        return cls(report=few_shot_classifier(estimator).report_).plot(ax)


def few_shot_classifier(estimator: Any) -> Any:
    last = steps_of(estimator)[-1]
    message = "This %(name)s has no report_. Pass a fitted FewShotClassifier."
    check_is_fitted(last, "report_", msg=message)
    return last


class AbstentionDisplay(PlainDisplay):
    """The precision of the surest answers, against how many rows are answered.

    The dashed line is the cautious bound that
    :meth:`~sklearn_curl.FewShotClassifier.predict_or_abstain` goes by.

    Parameters
    ----------
    sureness : array-like of shape (n_samples,)
        How sure the classifier was of each held-out row.
    is_right : array-like of bool, of shape (n_samples,)
        Whether its answer was right.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The precision.
    bound_ : matplotlib Line2D
        Its lower bound.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn_curl.plotting import AbstentionDisplay
    >>> display = AbstentionDisplay(sureness=[0.9, 0.4], is_right=[True, False]).plot()
    >>> display.line_.get_ydata().tolist()
    [100.0, 50.0]
    """

    def __init__(self, *, sureness: ArrayLike, is_right: ArrayLike) -> None:
        self.sureness = sureness
        self.is_right = is_right

    def _draw(self, ax: Axes | None) -> Axes:
        _, n_answered, n_right = surest_first(np.asarray(self.sureness), np.asarray(self.is_right))
        shares, bounds = 100 * n_answered / n_answered[-1], 100 * lower_bound(n_right, n_answered)
        ax = axes_or_new(ax)
        (self.line_,) = ax.plot(shares, 100 * n_right / n_answered, label="held-out labels")
        (self.bound_,) = ax.plot(shares, bounds, "--", color="gray", label="what can be promised")
        ax.set(xlabel="Rows answered, the surest first (%)", ylabel="Precision (%)", xlim=(0, 100))
        ax.set_ylim(max(0, bounds[-1] - 15), 101)
        ax.legend(loc="lower center")
        return ax

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw the curve of a classifier's held-out labels, in their context if it reads one.

        Parameters
        ----------
        estimator : FewShotClassifier, Pipeline or search
            A fitted classifier, or a Pipeline or search that ends in one.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        AbstentionDisplay
            The display.
        """
        outcomes = few_shot_classifier(estimator)._outcomes  # noqa: SLF001 (its own display)
        if outcomes is None:
            raise ValueError(
                "No label was held out. Give at least two classes a second label, in another "
                "group, and fit again."
            )
        sureness = outcomes.sureness(outcomes.confidence, outcomes.nearness)
        return cls(sureness=sureness, is_right=outcomes.is_right).plot(ax)
