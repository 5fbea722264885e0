"""warm_start and partial_fit."""

import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_curl import ContrastiveEmbedder, MeanClassifier
from sklearn_curl.datasets import make_latent_classes

X, y, groups = make_latent_classes(600, random_state=0)


def embedder(**parameters):
    fixed = {"n_components": 8, "encoder": "mlp", "encoder_params": {"widths": [64]}}
    fixed |= {"temperature": 0.3, "learning_rate": 0.01, "batch_size": 100, "max_epochs": 2}
    fixed |= {"validation_fraction": 0, "device": "cpu", "random_state": 0}
    return ContrastiveEmbedder(**fixed | parameters)


def accuracy(fitted):
    Z = fitted.transform(X)
    return MeanClassifier().fit(Z[:600], y[:600]).score(Z[600:], y[600:])


def test_warm_start_goes_on_from_the_weights():
    fitted = embedder(warm_start=True).fit(X, groups=groups).fit(X, groups=groups)
    assert [row["epoch"] for row in fitted.history_] == [1, 2, 3, 4]
    losses = [row["train_loss"] for row in fitted.history_]
    assert losses[2] < losses[1] < losses[0]
    before = fitted.transform(X)
    fitted.set_params(learning_rate=1e-9).fit(5 + X[:200], groups=groups[:200])
    assert_allclose(fitted.transform(X), before, atol=1e-5)  # so the scaler was kept too


def test_warm_start_refuses_another_shape():
    fitted = embedder(warm_start=True).fit(X, groups=groups)
    with pytest.raises(ValueError, match="n_components=3, but"):
        fitted.set_params(n_components=3).fit(X, groups=groups)
    with pytest.raises(ValueError, match="features"):
        fitted.set_params(n_components=8).fit(X[:, 1:], groups=groups)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_training_goes_on_the_same_after_saving(method):
    kept = getattr(embedder(warm_start=method == "fit"), method)(X, groups=groups)
    loaded = pickle.loads(pickle.dumps(kept))
    assert_array_equal(*(getattr(e, method)(X, groups=groups).transform(X) for e in (kept, loaded)))


def test_chunks_teach_as_much_as_a_whole_fit():
    def accuracies(seed):
        streamed = embedder(random_state=seed)
        for start in 8 * list(range(0, 1200, 300)):
            streamed.partial_fit(X[start : start + 300], groups=groups[start : start + 300])
        fits = (embedder(max_epochs=n, random_state=seed).fit(X, groups=groups) for n in (0, 8))
        return [accuracy(fitted) for fitted in (streamed, *fits)]

    streamed, untrained, whole = np.mean([accuracies(seed) for seed in range(5)], axis=0)
    assert streamed > whole - 0.03 > untrained + 0.2


def test_ids_do_not_carry_across_chunks():
    def stream(second_ids):
        first = embedder().partial_fit(X[:300], groups=groups[:300])
        return first.partial_fit(X[300:600], groups=second_ids).transform(X)

    assert_array_equal(stream(groups[:300]), stream(groups[:300] + 10_000))


def test_words_of_later_chunks_are_learned_in_the_spare_columns():
    def chunk(left, right):
        return [f"{word}{i}" for i in range(20) for word in (left, right)], np.arange(40) // 2

    texts, ids = chunk("cat", "dog")
    fitted = embedder(encoder="linear", encoder_params=None, preprocessor="words", augment=None)
    fitted.set_params(learning_rate=1.0).partial_fit(texts, groups=ids)
    shape, (texts, ids) = fitted.encoder_.weight.shape, chunk("sun", "moon")
    before = fitted.score(texts, groups=ids)
    for _ in range(15):
        fitted.partial_fit(texts, groups=ids)
    assert fitted.encoder_.weight.shape == shape
    assert before < 0.4 < 0.8 < fitted.score(texts, groups=ids)


def test_no_chunk_is_kept():
    fitted, chunk = embedder().partial_fit(X, groups=groups), X.copy()
    alive = weakref.ref(chunk)
    tracemalloc.start()
    for _ in range(5):
        fitted.partial_fit(chunk, groups=groups)
    del chunk
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert alive() is None
    assert held < X.nbytes


def test_a_failed_call_changes_nothing():
    def fail_at_third_batch(batch):
        seen.append(len(batch))
        if len(seen) == 3:
            raise KeyboardInterrupt
        return batch

    seen = []
    failed, clean = (embedder().partial_fit(X, groups=groups) for _ in range(2))
    with pytest.raises(KeyboardInterrupt):
        failed.set_params(augment=fail_at_third_batch).partial_fit(X, groups=groups)
    with pytest.raises(ValueError, match="features"):
        failed.set_params(augment="auto").partial_fit(X[:, 1:], groups=groups)
    assert_array_equal(*(e.partial_fit(X, groups=groups).transform(X) for e in (failed, clean)))
    assert len(failed.history_) == 2
