"""The loss of the best linear classifier on binary tasks."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linprog, minimize
from scipy.special import expit
from sklearn.utils import check_random_state

from ._checks import check_count
from ._losses import check_loss, margin_loss
from ._population import Population


def supervised_loss(
    Z: ArrayLike,
    y: ArrayLike,
    *,
    loss: str = "logistic",
    sample_weight: ArrayLike | None = None,
    max_tasks: int = 200,
    random_state: int | np.random.RandomState | None = None,
) -> float:
    """Compute L_sup, the loss of the best linear classifier, averaged over binary tasks.

    Each pair of classes gets a classifier of its own, with no intercept and no penalty, so the
    temperature has no effect. The rows are taken as the whole population, which makes this a
    training loss: it is 0 for classes that a hyperplane through the origin separates, as one
    usually does when they have fewer rows than there are components.

    Parameters
    ----------
    Z : array-like of shape (n_samples, n_components)
        The embeddings.
    y : array-like of shape (n_samples,)
        The class of each row.
    loss : {"logistic", "hinge"}, default="logistic"
        The loss. The logistic loss is in bits.
    sample_weight : array-like of shape (n_samples,), default=None
        The relative probability of each row.
    max_tasks : int, default=200
        If there are more pairs of classes than this, a sample of this many is averaged.
    random_state : int, RandomState instance or None, default=None
        Seeds that sample.

    Returns
    -------
    float
        The average loss. A task weighs as the product of its classes' probabilities, and within
        a task the two classes weigh equally.

    Examples
    --------
    The first coordinate separates these classes, although their means classify them badly.

    >>> from sklearn_curl.theory import loss_report, supervised_loss
    >>> Z, y = [[1, 2], [-1, 4]], [0, 1]
    >>> round(supervised_loss(Z, y, loss="hinge"), 6)
    0.0
    >>> loss_report(Z, y, loss="hinge").mean_classifier_loss
    1.5
    """
    check_loss(loss)
    check_count(max_tasks, "max_tasks")
    rng = check_random_state(random_state)
    population = Population(Z, y, sample_weight)
    rho = population.rho

    if len(rho) * (len(rho) - 1) // 2 <= max_tasks:
        first, second = np.triu_indices(len(rho), 1)
        task_weights = rho[first] * rho[second]
    else:
        first = rng.choice(len(rho), max_tasks, p=rho * (1 - rho) / (rho @ (1 - rho)))
        second = population.draw_other_classes(first, 1, rng)[:, 0]
        task_weights = np.ones(max_tasks)

    solve = _least_hinge_loss if loss == "hinge" else _least_logistic_loss
    losses = []
    for a, b in zip(first, second, strict=True):
        signed = np.vstack([population.points(a), -population.points(b)])
        weights = np.concatenate([population.weights[a], population.weights[b]]) / 2
        basis = _whiten(signed, population.Z.dtype)
        losses.append(solve(basis, weights) if basis.size else 1.0)
    return float(np.average(losses, weights=task_weights))


def _whiten(points: NDArray, dtype: np.dtype) -> NDArray:
    """Change coordinates so that the solvers converge; the optimum stays the same."""
    U, singular_values, _ = np.linalg.svd(points, full_matrices=False)
    above_rounding = singular_values > 10 * np.finfo(dtype).eps * singular_values[0]
    return U[:, above_rounding] * np.sqrt(len(points))


def _least_hinge_loss(points: NDArray, weights: NDArray) -> float:
    """Solve the dual linear program: max sum(a) with points.T @ a = 0 and 0 <= a <= weights."""
    scale = len(weights)  # keeps the variables well above the solver's absolute tolerance
    bounds = np.column_stack([np.zeros(scale), scale * weights])
    result = linprog(-np.ones(scale), A_eq=points.T, b_eq=np.zeros(points.shape[1]), bounds=bounds)
    if not result.success:
        raise RuntimeError(f"The linear program for the hinge loss failed: {result.message}")
    return abs(result.fun) / scale


def _least_logistic_loss(points: NDArray, weights: NDArray) -> float:
    """Approach the infimum, which separable classes do not attain."""

    def loss_and_gradient(w: NDArray) -> tuple[float, NDArray]:
        margins = points @ w
        gradient = -(weights * expit(-margins)) @ points / np.log(2)
        return weights @ margin_loss(margins[:, None], "logistic"), gradient

    start, options = np.zeros(points.shape[1]), {"ftol": 1e-13, "gtol": 1e-9, "maxiter": 1000}
    return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).fun
