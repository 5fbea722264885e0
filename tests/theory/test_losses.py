"""The losses and bounds of a labelled population, against fixtures and naive enumeration."""

import dataclasses
from itertools import permutations, product
from math import log2, prod

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from sklearn_curl import theory
from sklearn_curl.theory import loss_report, supervised_loss

LOSSES = ["hinge", "logistic"]


def poor_means(r):
    return {"Z": [[1, r], [-1, 2 * r]], "y": [0, 1]}


def spread_classes(r):
    return {"Z": [[1, r], [1, -r], [-1, r], [-1, -r]], "y": [0, 0, 1, 1]}


GENERIC = {
    "Z": [[1, 0], [2, 1], [0, 1], [-1, 1], [-1, -1]],
    "y": [0, 0, 1, 1, 2],
    "sample_weight": [0.25, 0.25, 0.075, 0.225, 0.2],
}
A, B = poor_means(2), spread_classes(2)
# L_un, L^μ, L^≠, L^=, s(f), the loss with blocks of 2, the loss with 2 negatives, Col_2
FIXTURES = [
    (A, "hinge", [1.25, 1.5, 1.5, 1, 0, 1.25, 1.625, 0.75]),
    (A, "logistic", [1.267143, 1.534287, 1.534287, 1, 0, 1.267143, 1.951492, 0.896241]),
    (B, "hinge", [2.25, 0, 1.75, 2.75, 4.472136, 1.6875, 3.375, 0.75]),
    (
        B,
        "logistic",
        [2.821072, 0.183118, 2.256511, 3.385632, 4.472136, 1.965061, 4.357545, 0.896241],
    ),
    (GENERIC, "hinge", [0.46125, 0.030242, 0.030242, 1.164474, 0.887128, 0.43, 0.765984, 0.6]),
    (
        GENERIC,
        "logistic",
        [0.564146, 0.127020, 0.148057, 1.243028, 0.887128, 0.515133, 0.993430, 0.693594],
    ),
]


def random_model(seed, n_classes=None, most_rows=3):
    """Draw a few weighted rows, with class probabilities that are far from uniform."""
    rng = np.random.RandomState(seed)
    n_classes = n_classes or rng.randint(2, 5)
    y = rng.permutation(np.repeat(np.arange(n_classes), rng.randint(1, most_rows + 1, n_classes)))
    spread = rng.choice([0.05, 0.5, 2])
    Z = rng.normal(size=(n_classes, 3))[y] + spread * rng.normal(size=(len(y), 3))
    weights = rng.uniform(0.2, 1, len(y)) * rng.lognormal(size=n_classes)[y]
    return {"Z": Z * rng.choice([0.3, 1, 2]), "y": y, "sample_weight": weights / weights.sum()}


def summarise(Z, y, sample_weight):
    rho = np.bincount(y, sample_weight)
    return rho, np.array([sample_weight[y == c] @ Z[y == c] / rho[c] for c in range(len(rho))])


def naive_loss(margins, loss):
    if loss == "hinge":
        return max([0, *(1 - v for v in margins)])
    return log2(1 + sum(np.exp(-v) for v in margins))


@pytest.mark.parametrize(("model", "loss", "expected"), FIXTURES)
def test_fixture_table(model, loss, expected):
    plain = loss_report(**model, loss=loss)
    two_negatives = loss_report(**model, loss=loss, n_negatives=2)
    found = [
        plain.unsupervised_loss,
        plain.mean_classifier_loss,
        plain.distinct_loss,
        plain.collision_loss,
        plain.intraclass_deviation,
        loss_report(**model, loss=loss, block_size=2).unsupervised_loss,
        two_negatives.unsupervised_loss,
        two_negatives.collision_floor,
    ]
    assert found == pytest.approx(expected, abs=1e-6)
    assert plain.exact
    assert not any(plain.standard_errors)


@pytest.mark.parametrize("r", [1.8, 3])
def test_counterexample_a_training_rejects_a_linearly_separable_encoder(r):
    report = loss_report(**poor_means(r), loss="hinge")
    assert supervised_loss(**poor_means(r), loss="hinge") == pytest.approx(0, abs=1e-9)
    assert report.mean_classifier_loss == pytest.approx((r**2 - 1) / 2)
    assert report.unsupervised_loss == pytest.approx((r**2 + 1) / 4)
    assert report.unsupervised_loss > theory.chance_loss(loss="hinge")


@pytest.mark.parametrize("r", [1.25, 3])
def test_counterexample_b_training_rejects_a_perfect_mean_classifier(r):
    report = loss_report(**spread_classes(r), loss="hinge")
    assert report.mean_classifier_loss == 0
    assert report.unsupervised_loss == pytest.approx(r**2 / 2 + 1 / 4)
    assert report.unsupervised_loss > theory.chance_loss(loss="hinge")


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_counterexample_c_three_negatives_reject_a_perfect_encoder(k):
    Z, y = np.vstack([np.eye(4), 3 * np.eye(4)]), np.tile(np.arange(4), 2)
    report = loss_report(Z, y, loss="hinge", n_negatives=k)
    assert report.mean_classifier_loss == 0
    assert report.unsupervised_loss == pytest.approx((1 - 0.75**k + 5 * (1 - 0.875**k)) / 2)
    assert (report.unsupervised_loss > theory.chance_loss(k, loss="hinge")) == (k >= 3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("k", "b"), [(1, 1), (3, 1), (2, 2)])
def test_report_matches_a_naive_loop(loss, k, b):
    model = random_model(3, n_classes=3, most_rows=2)
    Z, y, w = model.values()
    rho, means = summarise(**model)
    blocks = [
        (y[rows[0]], Z[list(rows)].mean(axis=0), prod(w[i] / rho[y[i]] for i in rows))
        for rows in product(range(len(y)), repeat=b)
        if len(set(y[list(rows)])) == 1
    ]
    terms = {name: [] for name in ["unsupervised", "mean_classifier", "distinct", "collision"]}
    for i, (c, positive, p), *negatives in product(range(len(y)), *[blocks] * (k + 1)):
        if c != y[i]:
            continue
        chance = w[i] * p * prod(rho[other] * q for other, _, q in negatives)
        same = [Z[i] @ (positive - mean) for other, mean, _ in negatives if other == c]
        different = [Z[i] @ (positive - mean) for other, mean, _ in negatives if other != c]
        task = [Z[i] @ (means[c] - means[other]) for other in {n[0] for n in negatives}]
        terms["unsupervised"].append((naive_loss(same + different, loss), chance))
        terms["mean_classifier"].append((naive_loss(task, loss), chance * (not same)))
        terms["distinct"].append((naive_loss(different, loss), chance * bool(different)))
        terms["collision"].append((naive_loss(same, loss), chance * bool(same)))

    report = loss_report(**model, loss=loss, n_negatives=k, block_size=b)
    for name, entries in terms.items():
        values, chances = np.transpose(entries)
        assert getattr(report, f"{name}_loss") == pytest.approx(np.average(values, weights=chances))
    assert report.collision_probability == pytest.approx(sum(p for _, p in terms["collision"]))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(25))
def test_inequalities_with_one_negative(seed, loss):
    model = random_model(seed)
    report = loss_report(**model, loss=loss)
    tau, slope = report.collision_probability, 1 if loss == "hinge" else 1 / np.log(2)
    assert report.unsupervised_loss == pytest.approx(
        (1 - tau) * report.distinct_loss + tau * report.collision_loss
    )
    spread_cost = slope / np.sqrt(2) * report.intraclass_deviation
    assert -1e-9 <= report.collision_loss - 1 <= spread_cost + 1e-9
    assert report.mean_classifier_loss <= report.distinct_loss + 1e-9
    assert report.bound == pytest.approx((report.unsupervised_loss - tau) / (1 - tau))
    assert report.deviation_bound == pytest.approx(
        report.distinct_loss + tau / (1 - tau) * spread_cost
    )
    chain = [
        supervised_loss(**model, loss=loss),
        report.mean_classifier_loss,
        loss_report(**model, loss=loss, block_size=3).bound,
        loss_report(**model, loss=loss, block_size=2).bound,
        report.bound,
        report.deviation_bound,
    ]
    assert np.diff(chain).min() > -1e-7


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(15))
def test_inequalities_with_several_negatives_and_blocks(seed, loss):
    model, (k, b) = random_model(seed, n_classes=4), [(2, 1), (3, 1), (2, 2)][seed % 3]
    report = loss_report(**model, loss=loss, n_negatives=k, block_size=b)
    assert report.mean_classifier_loss - 1e-9 <= report.bound <= report.deviation_bound + 1e-9

    Z, y, w = model.values()
    rho, means = summarise(**model)
    losses, chances = zip(
        *(
            (naive_loss((means[y[i]] - means[list(t)]) @ Z[i], loss), w[i] * rho[list(t)].prod())
            for i in range(len(y))
            for t in permutations(set(range(4)) - {y[i]}, k)
        ),
        strict=True,
    )
    assert np.average(losses, weights=chances) <= report.multiclass_bound + 1e-9
    excess = report.unsupervised_loss - report.collision_floor
    assert report.multiclass_bound == pytest.approx(excess / sum(chances))


@pytest.mark.parametrize("seed", range(25))
def test_subgaussian_bound_holds(seed):
    model, temperature = random_model(seed), [0.1, 1, 4][seed % 3]
    result = theory.subgaussian_bound(**model, temperature=temperature)
    report = loss_report(**model, loss="hinge", temperature=temperature)
    assert report.distinct_loss <= result.bound
    at_margin = loss_report(**model, loss="hinge", temperature=temperature * result.margin)
    assert result.margin_loss == pytest.approx(at_margin.mean_classifier_loss)


def test_subgaussian_margin_in_closed_form():
    result = theory.subgaussian_bound(**spread_classes(2), epsilon=0.3)
    assert result.sigma == pytest.approx(2)
    assert result.margin == pytest.approx(1 + 4 * np.sqrt(5 * np.log(50)))
    assert result.bound == pytest.approx(result.margin - 2 + 0.3)
    assert theory.subgaussian_bound(**spread_classes(2), sigma=0).margin == 1


@pytest.mark.parametrize("seed", range(25))
def test_softmax_bounds_enclose_the_cross_entropy(seed):
    model, k, temperature = random_model(seed), 1 + seed % 3, [0.5, 4][seed % 2]
    model["Z"] /= np.linalg.norm(model["Z"], axis=1).max()
    Z, y, w = model.values()
    rho, means = summarise(**model)
    log_p = log_softmax(Z @ means.T / temperature, axis=1)[np.arange(len(y)), y]
    loss = loss_report(**model, n_negatives=k, temperature=temperature).unsupervised_loss
    lower, upper = theory.softmax_loss_bounds(loss, rho, n_negatives=k, temperature=temperature)
    assert lower <= -(w @ log_p) / np.log(2) <= upper


def test_deviation_weights_classes_by_how_often_they_collide():
    # Weighting by ρ instead would give a bound of 0.7, below the loss that it is meant to bound.
    Z = np.diag([0.0, *[235**0.5] * 901])
    Z[:2, 1], Z[:2, 0] = 235**0.5, [15, -15]
    y, weights = [0, *range(901)], [0.05, 0.05, *[0.001] * 900]
    report = loss_report(Z, y, loss="hinge", sample_weight=weights)
    assert report.unsupervised_loss == pytest.approx(1.133, abs=1e-3)
    assert report.intraclass_deviation == pytest.approx(0.01 / 0.0109 * 15 * 460**0.5)


@pytest.mark.parametrize(("loss", "k", "b"), [("logistic", 1, 1), ("hinge", 3, 1), ("hinge", 2, 2)])
def test_sampling_agrees_with_enumeration(loss, k, b):
    settings = dict(**GENERIC, loss=loss, n_negatives=k, block_size=b, temperature=3)
    exact = loss_report(**settings)
    # The same population, in too many rows to enumerate
    settings |= {name: np.repeat(part, 50, axis=0) for name, part in GENERIC.items()}
    runs = [loss_report(**settings, n_tuples=2000, random_state=seed) for seed in range(50)]
    assert not runs[0].exact
    assert runs[0] == loss_report(**settings, n_tuples=2000, random_state=0)
    for name, error in runs[0].standard_errors._asdict().items():
        values = [getattr(run, name) for run in runs]
        assert np.mean(values) == pytest.approx(getattr(exact, name), abs=4 * error / 50**0.5)
        if np.isfinite(error):
            assert np.std(values) == pytest.approx(error, rel=0.35)


def test_rare_collisions_are_still_measured():
    Z = np.tile(np.array([[1.0], [-1.0]], dtype=np.float32), (2000, 1))
    report = loss_report(Z, np.arange(4000) // 2, loss="hinge", random_state=0)
    assert report.collision_loss == pytest.approx(1.25, abs=0.03)
    assert "±" in repr(report)


def test_certain_collisions_leave_no_bound():
    report = loss_report(**A, n_negatives=2000, n_tuples=20, random_state=0)
    assert report.bound == report.multiclass_bound == np.inf
    assert np.isfinite(report.unsupervised_loss)


def test_temperature_weights_and_label_names_mean_what_they_say():
    Z, y = np.array(GENERIC["Z"]), np.array(["b", "b", "c", "c", "a"])
    weighted = loss_report(Z, y, sample_weight=[2, 1, 0, 3, 1], temperature=4)
    rows = [0, 0, 1, 3, 3, 3, 4]
    repeated = loss_report(Z[rows] / 2, y[rows])
    assert dataclasses.astuple(weighted)[:10] == pytest.approx(dataclasses.astuple(repeated)[:10])
    with pytest.raises(dataclasses.FrozenInstanceError):
        weighted.bound = 0


def test_supervised_loss_matches_independent_solvers():
    rng = np.random.RandomState(0)
    y = np.repeat([0, 1], [30, 70])
    Z = rng.normal(size=(100, 3)) + y[:, None] - 0.3
    signs, weights = 2 * y - 1, 0.5 / np.bincount(y)[y]
    fit = LogisticRegression(C=1e12, fit_intercept=False, tol=1e-10).fit(Z, y, weights)
    expected = weights @ np.log2(1 + np.exp(-signs * fit.decision_function(Z)))
    assert supervised_loss(Z * [1e-3, 1, 1e3], y) == pytest.approx(expected, abs=1e-7)

    x = signs * Z[:, 0]  # in one dimension the optimum is at a kink
    expected = min(weights @ np.maximum(0, 1 - x / kink) for kink in x)
    assert supervised_loss(Z[:, :1], y, loss="hinge") == pytest.approx(expected)
    assert supervised_loss(0 * Z, y) == 1


def test_sampled_tasks_are_weighted_like_enumerated_ones():
    # Only classes 0 and 1 cannot be told apart, and together they make about 30% of the tasks.
    Z, weights = np.eye(21)[[0, *range(20)]], np.array([20, 20, *[1] * 19]) / 59
    expected = 2 * weights[0] ** 2 / (1 - weights @ weights)
    settings = {"Z": Z, "y": np.arange(21), "sample_weight": weights}
    assert supervised_loss(**settings, max_tasks=210) == pytest.approx(expected, abs=1e-6)
    assert supervised_loss(**settings, random_state=0) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("function", [loss_report, supervised_loss, theory.subgaussian_bound])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [0] * 5}, "only one class"),
        ({"sample_weight": [1, 1, 0, 0, 0]}, "only one class"),
        ({"sample_weight": [1, 1, -1, 1, 1]}, "Negative values"),
        ({"y": [0, 1]}, "inconsistent numbers"),
        ({"y": [0, 1, 1, 0, np.nan]}, "y has missing labels"),
        ({"Z": [[np.nan]] * 5}, "must be finite"),
        ({"Z": [[-np.inf]] * 5}, "must be finite"),
    ],
)
def test_bad_populations(function, change, message):
    with pytest.raises(ValueError, match=message):
        function(**GENERIC | change)


@pytest.mark.parametrize(
    ("name", "value"),
    [("loss", "spectral"), ("n_negatives", 0), ("block_size", 0), ("temperature", np.nan)],
)
def test_bad_settings(name, value):
    with pytest.raises(ValueError, match=name):
        loss_report(**GENERIC, **{name: value})
