"""scikit-learn's own checks, on default instances."""

import pytest
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_curl import ContrastiveEmbedder, FewShotClassifier, MeanClassifier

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
