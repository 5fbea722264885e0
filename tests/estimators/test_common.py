"""scikit-learn's own checks, on default instances."""

import numpy as np
import pytest
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_curl import (
    ContrastiveEmbedder,
    FewShotClassifier,
    MeanClassifier,
    Pretrained,
    RecordMatcher,
)
from tests.few_shot.data import quick

# scikit-learn 1.6 puts a generator in this mark, which pytest deprecates.
ESTIMATORS = [ContrastiveEmbedder(), FewShotClassifier(), MeanClassifier()]
CHECKS = parametrize_with_checks(ESTIMATORS)


@pytest.mark.filterwarnings("ignore::sklearn_curl.NoSimilarityWarning")
@pytest.mark.filterwarnings("ignore::sklearn_curl.NothingLearnedWarning")
@pytest.mark.parametrize(("estimator", "check"), list(CHECKS.args[1]), **CHECKS.kwargs)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_no_tag_hides_a_check(estimator):
    tags = get_tags(estimator)
    assert not tags.non_deterministic
    assert not tags.no_validation
    assert not tags.input_tags.allow_nan
    assert tags.input_tags.sparse
    if tags.classifier_tags:
        assert not tags.classifier_tags.poor_score
    else:
        assert tags.transformer_tags.preserves_dtype == ["float32"]


def neighbours_as_groups(X):
    """The checks pass no groups. Here each row is grouped with the next."""
    n_rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X, object))
    return np.arange(n_rows) // 2 if n_rows >= 4 else None


class GroupedEmbedder(ContrastiveEmbedder):
    def fit(self, X, y=None):
        return super().fit(X, y, groups=neighbours_as_groups(X))


class GroupedClassifier(FewShotClassifier):
    def fit(self, X, y):
        return super().fit(X, y, groups=neighbours_as_groups(X))


GROUPED = parametrize_with_checks(
    [GroupedEmbedder(max_epochs=2), GroupedClassifier(quick(random_state=0))]
)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning:sklearn_curl")
@pytest.mark.filterwarnings("ignore::sklearn_curl.NoSimilarityWarning")
@pytest.mark.filterwarnings("ignore::sklearn_curl.NothingLearnedWarning")
@pytest.mark.filterwarnings("ignore:(There are too few groups|The held-out pairs share)")
@pytest.mark.parametrize(("estimator", "check"), list(GROUPED.args[1]), **GROUPED.kwargs)
def test_common_checks_with_groups(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [RecordMatcher(), Pretrained("a model")], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_valid_tag_types",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
    ],
)
def test_the_common_checks_that_need_no_array_of_numbers(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)
