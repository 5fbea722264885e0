"""The paper's losses and bounds for one labelled set of embeddings."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from ._checks import check_count, check_positive
from ._collisions import all_distinct_probability, collision_floor, collision_probability
from ._losses import SLOPE, check_loss, margin_loss
from ._population import Population
from ._tuples import Tuples, can_enumerate, enumerate_tuples, sample_tuples, split_by_collision


@dataclass(frozen=True, repr=False)
class LossReport:
    """The result of :func:`loss_report`. Logistic losses are in bits.

    ``mean_classifier_loss <= bound <= deviation_bound`` always holds, up to sampling error.

    Its fields are read-only attributes.

    Parameters
    ----------
    unsupervised_loss : float
        L_un, the contrastive loss; with ``block_size > 1``, the block loss.
    mean_classifier_loss : float
        L^μ, the loss of the mean classifier on the task made of the anchor's class and the
        negatives' classes, given that none of them collides. With one negative it is the average
        over binary tasks, and is at least their error rate.
    bound : float
        ``(unsupervised_loss - collision_floor) / (1 - collision_probability)``: the paper's
        Lemma 4.3 and Proposition 6.2, and their extension to several negatives.
    deviation_bound : float
        The looser bound of Theorem 4.5 without its generalisation term, made of `distinct_loss`
        and `intraclass_deviation`. It shows which of the two makes `bound` large.
    multiclass_bound : float
        A bound on the mean classifier's loss on tasks of exactly ``n_negatives + 1`` classes.
        Infinite if there are not that many.
    distinct_loss : float
        L^≠, the loss on the negatives from other classes, given that there is one.
    collision_loss : float
        L^=, the loss on the negatives from the anchor's class, given that there is one.
    collision_probability : float
        τ_k, the probability that some negative has the anchor's class.
    collision_floor : float
        Col_k, the unsupervised loss of a perfect encoder.
    intraclass_deviation : float
        s(f), the spread within classes, after the temperature.
    exact : bool
        Whether every tuple was enumerated. If not, the losses and bounds are estimates.
    standard_errors : named tuple
        The standard errors of the first seven attributes, under their names. Zero if `exact`.

    Examples
    --------
    >>> from sklearn_curl.theory import loss_report
    >>> report = loss_report([[1, 2], [-1, 4]], [0, 1], loss="hinge")
    >>> report.bound, report.standard_errors.bound
    (1.5, 0.0)
    """

    unsupervised_loss: float
    mean_classifier_loss: float
    bound: float
    deviation_bound: float
    multiclass_bound: float
    distinct_loss: float
    collision_loss: float
    collision_probability: float
    collision_floor: float
    intraclass_deviation: float
    exact: bool
    standard_errors: "Estimates"

    def __repr__(self) -> str:
        lines = [f"LossReport ({'exact' if self.exact else 'sampled, ± one standard error'})"]
        for name, error in self.standard_errors._asdict().items():
            spread = "" if self.exact or np.isinf(error) else f" ± {error:.4f}"
            lines.append(f"  {name:<22}{getattr(self, name):9.4f}{spread}")
        for name in ("collision_probability", "collision_floor", "intraclass_deviation"):
            lines.append(f"  {name:<22}{getattr(self, name):9.4f}")
        return "\n".join(lines)


class Estimates(NamedTuple):
    """A number for each quantity of a report that is an average over tuples."""

    unsupervised_loss: float
    mean_classifier_loss: float
    bound: float
    deviation_bound: float
    multiclass_bound: float
    distinct_loss: float
    collision_loss: float


def loss_report(
    Z: ArrayLike,
    y: ArrayLike,
    *,
    loss: str = "logistic",
    n_negatives: int = 1,
    block_size: int = 1,
    temperature: float = 1.0,
    sample_weight: ArrayLike | None = None,
    n_tuples: int = 50_000,
    random_state: int | np.random.RandomState | None = None,
) -> LossReport:
    """Compute the unsupervised loss, the supervised loss and the bounds that link them.

    The rows are taken as the whole population: classes are as likely as they are frequent, and
    rows are drawn with replacement. The inequalities then hold exactly, but they describe these
    rows: a copy adds to a row's weight, and rows that the encoder was trained on look better than
    new ones. For a statement about new rows, and without labels, use :func:`certify`.

    Parameters
    ----------
    Z : array-like of shape (n_samples, n_components)
        The embeddings. They are not normalised.
    y : array-like of shape (n_samples,)
        The class of each row.
    loss : {"logistic", "hinge"}, default="logistic"
        The loss. The logistic loss is in bits.
    n_negatives : int, default=1
        The number k of negatives for each anchor. To bound binary tasks leave it at 1, whatever
        the encoder was trained with.
    block_size : int, default=1
        The number b of rows averaged in the positive and in each negative.
    temperature : float, default=1.0
        Divides the inner products. For a fitted embedder, pass its ``temperature_``.
    sample_weight : array-like of shape (n_samples,), default=None
        The relative probability of each row.
    n_tuples : int, default=50_000
        The number of tuples to sample when there are too many (millions) to enumerate.
    random_state : int, RandomState instance or None, default=None
        Seeds that sample.

    Returns
    -------
    LossReport
        The losses and bounds, with standard errors.

    Examples
    --------
    >>> from sklearn_curl.theory import loss_report
    >>> Z = [[1, 0], [2, 1], [0, 1], [-1, 1], [-1, -1]]
    >>> loss_report(Z, [0, 0, 1, 1, 2], sample_weight=[10, 10, 3, 9, 8])
    LossReport (exact)
      unsupervised_loss        0.5641
      mean_classifier_loss     0.1270
      bound                    0.2970
      deviation_bound          0.7027
      multiclass_bound         0.2970
      distinct_loss            0.1481
      collision_loss           1.2430
      collision_probability    0.3800
      collision_floor          0.3800
      intraclass_deviation     0.8871
    """
    check_loss(loss)
    check_count(n_negatives, "n_negatives")
    check_count(block_size, "block_size")
    check_count(n_tuples, "n_tuples", at_least=4)
    check_positive(temperature, "temperature")
    rng = check_random_state(random_state)
    population = Population(Z, y, sample_weight)
    rho, k, b = population.rho, int(n_negatives), int(block_size)

    exact = can_enumerate(population, k, b)
    if exact:
        clean, colliding = split_by_collision(enumerate_tuples(population, k, b))
    else:
        clean, colliding = sample_tuples(population, k, b, n_tuples // 2, rng)

    # Each average is an array of its value and its standard error.
    def average(tuples: Tuples, margins: NDArray, absent: NDArray | bool = False) -> NDArray:
        losses = margin_loss(np.where(absent, np.inf, margins / temperature), loss)
        error = 0.0 if exact else losses.std(ddof=1) / np.sqrt(len(losses))
        return np.array([tuples.weights @ losses, error])

    p_colliding, p_clean = collision_probability(rho, k), float(rho @ (1 - rho) ** k)
    clean_part = p_clean * average(clean, clean.margins)
    total = _add(clean_part, p_colliding * average(colliding, colliding.margins))
    distinct_part = _add(
        clean_part, p_colliding * average(colliding, colliding.margins, colliding.collides)
    )
    floor = collision_floor(rho, k, loss=loss)
    excess = total - [floor, 0]
    deviation = population.intraclass_deviation() / temperature
    spread_cost = SLOPE[loss] / np.sqrt(2 * b) * k * (rho @ rho) * deviation

    averages = {
        "unsupervised_loss": total,
        "mean_classifier_loss": average(clean, clean.mean_margins, _repeats(clean.classes)),
        "bound": _divide(excess, p_clean),
        "deviation_bound": _divide(distinct_part + np.array([spread_cost, 0]), p_clean),
        "multiclass_bound": _divide(excess, all_distinct_probability(rho, k + 1)),
        "distinct_loss": _divide(distinct_part, rho @ (1 - rho**k)),
        "collision_loss": average(colliding, colliding.margins, ~colliding.collides),
    }
    return LossReport(
        **{name: float(value) for name, (value, _) in averages.items()},
        collision_probability=p_colliding,
        collision_floor=floor,
        intraclass_deviation=deviation,
        exact=exact,
        standard_errors=Estimates(
            **{name: 0.0 if exact else float(error) for name, (_, error) in averages.items()}
        ),
    )


def _add(first: NDArray, second: NDArray) -> NDArray:
    """Add two independent averages."""
    return np.array([first[0] + second[0], np.hypot(first[1], second[1])])


def _divide(average: NDArray, probability: float) -> NDArray:
    """Divide by a probability. One that is lost in rounding error leaves no bound."""
    return average / probability if probability > 1e-12 else np.full(2, np.inf)


def _repeats(classes: NDArray) -> NDArray:
    """Mark all but one occurrence of each class in each row: a task lists a class once."""
    order = np.argsort(classes, axis=1)
    in_order = np.take_along_axis(classes, order, axis=1)
    repeats = np.empty(classes.shape, dtype=bool)
    np.put_along_axis(repeats, order, np.diff(in_order, axis=1, prepend=-1) == 0, axis=1)
    return repeats
