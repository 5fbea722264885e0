"""The callback that records the paper's losses. Saved models name this module: do not move it."""

from typing import Any

from numpy.typing import ArrayLike
from skorch.callbacks import Callback

from ..theory import loss_report
from ._history import CURVES


class BoundRecorder(Callback):
    """A callback that records the paper's losses on labelled rows after each epoch.

    It adds ``"unsupervised_loss"``, ``"mean_classifier_loss"`` and ``"bound"`` from
    :func:`~sklearn_curl.theory.loss_report` to the embedder's ``history_``, at the embedder's
    temperature and with one negative. The labels do not affect training. The callback holds `X`
    and `y`, so a fitted embedder is saved without it.

    Parameters
    ----------
    X : array-like, sparse matrix, DataFrame or list of str, of length n_samples
        Rows as the embedder receives them, that is, after any earlier Pipeline steps.
    y : array-like of shape (n_samples,)
        The class of each row.
    loss : {"logistic", "hinge"}, default="logistic"
        The loss. The logistic loss is in bits.
    block_size : int, default=1
        The number of rows averaged in the positive and in the negative.
    random_state : int, default=0
        Seeds the sampled tuples, which are the same in every epoch.
    """

    _holds_rows = True

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        *,
        loss: str = "logistic",
        block_size: int = 1,
        random_state: int = 0,
    ) -> None:
        self.X = X
        self.y = y
        self.loss = loss
        self.block_size = block_size
        self.random_state = random_state

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Record the losses of the current weights.

        Parameters
        ----------
        net : skorch.NeuralNet
            The net in training.
        **kwargs : dict
            Ignored.
        """
        report = loss_report(
            net.transform(self.X),
            self.y,
            loss=self.loss,
            block_size=self.block_size,
            temperature=net.temperature,
            random_state=self.random_state,
        )
        for key in CURVES:
            net.history.record(key, getattr(report, key))
