"""Known non-matches: how they are given, and that they reach the loss of their own rows."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from sklearn_curl import ContrastiveEmbedder, SimilarPairs

RNG = np.random.default_rng(0)
# A product's look-alike differs from it in the last column alone, and by less than the noise.
LEFT = RNG.normal(size=(200, 9)) * ([1] * 8 + [0.15])
RIGHT, FAKE = (LEFT + RNG.normal(size=(200, 9)) * ([0.3] * 8 + [0.01]) for _ in range(2))
FAKE[:, -1] += RNG.choice([-0.3, 0.3], 200)
ROWS, NUMBERS = np.vstack([LEFT, RIGHT, FAKE]), np.arange(200)
MATCHES, NON_MATCHES = np.c_[NUMBERS, NUMBERS + 200], np.c_[NUMBERS, NUMBERS + 400]
FORMS = {
    "triplets": SimilarPairs.from_triplets(LEFT, RIGHT, FAKE),
    "match": SimilarPairs(np.vstack([LEFT, LEFT]), ROWS[200:], match=np.arange(400) < 200),
    "groups": SimilarPairs.from_groups(
        ROWS, np.r_[NUMBERS, np.arange(400)], dissimilar=NON_MATCHES
    ),
    "edges": SimilarPairs.from_edges(ROWS, MATCHES, dissimilar=NON_MATCHES),
}


def embedder(**parameters):
    fixed = {"encoder": "linear", "encoder_params": {"start": "projection"}, "preprocessor": None}
    fixed |= {"temperature": 0.1, "learning_rate": 0.03, "batch_size": 8, "max_epochs": 3}
    return ContrastiveEmbedder(9, **fixed | {"augment": None, "random_state": 0} | parameters)


def told_apart(pairs, **parameters):
    left, right, fake = np.split(embedder(**parameters).fit(pairs).transform(ROWS), 3)
    return np.mean((left * right).sum(axis=1) > (left * fake).sum(axis=1))


@pytest.mark.parametrize("form", FORMS)
def test_look_alikes_are_told_apart(form):
    assert "200 non-matches" in repr(FORMS[form])
    assert told_apart(FORMS[form]) > max(0.9, told_apart(SimilarPairs(LEFT, RIGHT)) + 0.05)


@pytest.mark.parametrize("all_pairs", [False, True])
def test_the_loss_is_that_of_a_loop(all_pairs):
    Z, marked, losses = ROWS[:10] / 3, np.array([[0, 8], [0, 9], [1, 4], [9, 6]]), []
    pairs = SimilarPairs.from_groups(Z, [0, 0, 1, 1, 2, 2, 3, 3, 4, 5], dissimilar=marked)
    for row in range(8):
        others = [Z[[b, b + 1]] for b in range(0, 8, 2) if b != row - row % 2]
        negatives = [*np.vstack(others)] if all_pairs else [block.mean(axis=0) for block in others]
        negatives += [Z[b] for a, b in [*marked, *marked[:, ::-1]] if a == row]
        losses.append(np.log2(1 + np.exp((negatives - Z[row ^ 1]) @ Z[row]).sum()))
    identity = torch.nn.Linear(9, 9, bias=False)
    torch.nn.init.eye_(identity.weight)
    one_step = embedder(encoder=identity, encoder_params=None, normalize=False, temperature=1)
    one_step.set_params(loss="all_pairs" if all_pairs else "logistic", max_epochs=1)
    (epoch,) = one_step.set_params(validation_fraction=0).fit(pairs).history_
    assert epoch["train_loss"] == pytest.approx(np.mean(losses), rel=1e-5)


def test_held_out_rows_are_not_trained_on_as_negatives():
    seen = set()

    def note(batch):
        seen.update(batch[:, 0].tolist())
        return batch

    ring = np.c_[NUMBERS, np.roll(NUMBERS, 1) + 200]
    embedder(augment=note, max_epochs=1).fit(
        SimilarPairs.from_edges(ROWS, MATCHES, dissimilar=ring)
    )
    assert len(seen) == 360


def test_the_cache_and_checkpoints_tell_them_from_plain_pairs(tmp_path):
    stored = {"memory": tmp_path, "checkpoint": tmp_path, "max_epochs": 1}
    embedder(**stored).fit(SimilarPairs.from_edges(ROWS, MATCHES))
    expected = embedder(max_epochs=1).fit(FORMS["edges"]).transform(ROWS)
    for memory in (tmp_path, tmp_path, None):  # the last fit resumes from the checkpoint
        fitted = embedder(**stored | {"memory": memory}).fit(FORMS["edges"])
        assert_array_equal(fitted.transform(ROWS), expected)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: SimilarPairs([*"abb"], [*"bca"], match=[1, 1, 0]), "position 2.*also marked"),
        (lambda: SimilarPairs.from_triplets([*"ac"], [*"bd"], [*"ed"]), "position 1.*also marked"),
        (lambda: SimilarPairs.from_groups(ROWS[:3], [0, 1, 0], dissimilar=[[2, 0]]), "both ways"),
        (
            lambda: SimilarPairs.from_edges(ROWS, [[0, 1]], dissimilar=[[1, 0]]),
            "1 and 0 are marked",
        ),
        (lambda: SimilarPairs.from_edges(ROWS, [[0, 1]], dissimilar=[[2, 2]]), "with itself"),
        (lambda: SimilarPairs.from_edges(ROWS, [[0, 1]], dissimilar=[[2, 600]]), "out of range"),
        (lambda: SimilarPairs([*"ab"], [*"cd"], match=[1, None]), "undecided"),
        (lambda: SimilarPairs([*"ab"], [*"cd"], match=[1, 0.5]), "got 0.5"),
        (lambda: SimilarPairs([*"ab"], [*"cd"], match=["yes", "yes"]), "got 'yes'"),
        (lambda: SimilarPairs([*"ab"], [*"cd"], match=[1]), "match has shape"),
        (lambda: SimilarPairs.from_triplets([*"ab"], [*"cd"], ["e"]), "negative has 1"),
    ],
)
def test_bad_marks_are_named(make, words):
    with pytest.raises(ValueError, match=words):
        make()


@pytest.mark.parametrize(
    "marks", [NUMBERS % 2, NUMBERS % 2 > 0, list(NUMBERS % 2 * 2 - 1), ["same", "other"] * 100]
)
def test_marks_given_as_y_are_refused(marks):
    with pytest.raises(ValueError, match="match=y"):
        embedder(max_epochs=0).fit(SimilarPairs(LEFT, RIGHT), marks)
    with pytest.raises(ValueError, match=r"match=y.*similarity='given'"):
        embedder(max_epochs=0).fit(LEFT, marks, pairs=(LEFT, RIGHT))


def test_classes_of_as_many_rows_as_there_are_pairs_are_no_marks():
    expected = embedder(max_epochs=0).fit(SimilarPairs(LEFT, RIGHT)).transform(LEFT)
    for X, similarity in [(FAKE, "auto"), (LEFT, "given")]:
        fitted = embedder(max_epochs=0, similarity=similarity)
        assert_array_equal(
            fitted.fit(X, NUMBERS % 2, pairs=(LEFT, RIGHT)).transform(LEFT), expected
        )
