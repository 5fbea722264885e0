"""Pretrained: a frozen Hugging Face model as a transformer."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.utils import Tags

from .._data.frames import cells_of
from .._data.hashing import row_digests
from .._data.rows import as_rows, is_frame, take
from .._model.estimator import LastingEstimator
from .._model.format import Record
from .._utils import rules
from .._utils.dependencies import is_installed

_NAME = rules.instance("a model's name or folder", str | os.PathLike)
PRETRAINED_RULE = [rules.NONE, _NAME, rules.TRANSFORMER]  # for the parameter of other estimators
_RULES = {
    "model": [_NAME],
    "revision": [rules.NONE, rules.instance("a string", str)],
    "prompt": [rules.NONE, rules.instance("a string", str)],
    "batch_size": [rules.AUTO, rules.integer(1)],
    "verbose": rules.VERBOSE,
}


class Pretrained(TransformerMixin, LastingEstimator):
    """Turn texts or pictures into the vectors of a frozen model from Hugging Face.

    A text model gives what sentence-transformers' ``encode`` gives. A text that is too long for it
    gets the mean of up to 64 parts. More than 50,000 characters at once are encoded in bfloat16,
    where the hardware has it and a sample of the vectors keeps a cosine of 0.999. An image model
    gives its pooled output, after its own resizing. Where that crops, a picture is first squeezed
    into a square. The model is loaded when it is first needed, and each distinct row is encoded
    once. A saved `Pretrained` holds the model's name and revision, not its weights. It needs the
    extra ``pretrained``.

    Parameters
    ----------
    model : str or path
        A name on huggingface.co, such as "sentence-transformers/all-MiniLM-L6-v2" or
        "facebook/dinov2-small", or a folder with a saved model.
    revision : str, default=None
        A branch, tag or commit. None is the latest at the time of `fit`.
    prompt : str, default=None
        Put before each text, such as the "query: " that the E5 models expect.
    device : str or torch.device, default="auto"
        "auto" is CUDA if there is one, and else the CPU.
    batch_size : int or "auto", default="auto"
        Rows that the model reads at once. "auto" takes more of short texts than of long ones.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    revision_ : str
        The commit that `fit` found, and that `transform` loads from then on. For a folder, it is a
        hash of the files.

    Examples
    --------
    >>> from sklearn_curl import ContrastiveEmbedder, Pretrained
    >>> ContrastiveEmbedder(preprocessor=Pretrained("facebook/dinov2-small"))
    ContrastiveEmbedder(preprocessor=Pretrained(model='facebook/dinov2-small'))
    """

    __module__ = "sklearn_curl"
    _fit_attributes = ("revision_", "_resolved_for", "_reads_whole")
    _returns_embeddings = True
    _reads_whole = True  # A fit from before format 4 cuts long texts and wide pictures.

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        revision: str | None = None,
        prompt: str | None = None,
        device: Any = "auto",
        batch_size: int | str = "auto",
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.revision = revision
        self.prompt = prompt
        self.device = device
        self.batch_size = batch_size
        self.verbose = verbose

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Fix the model's revision. Nothing is learned.

        Parameters
        ----------
        X : list, default=None
            Ignored.
        y : array-like, default=None
            Ignored.

        Returns
        -------
        Pretrained
            This transformer.
        """
        self.revision_ = self._backend().resolve_revision(self.model, self.revision)
        self._resolved_for, self._reads_whole = self._identity(), True
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Encode rows.

        Parameters
        ----------
        X : list, array or Series, of length n_samples
            For a text model, strings; a missing one is empty. For an image model, paths of files,
            PIL images, or arrays of pixels from 0 to 255, from 0 to 1 or of 16 bits. They may
            differ in size.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The vectors, as float32.
        """
        rows = as_rows(X)
        if is_frame(rows) and rows.shape[1] == 1:  # as a ColumnTransformer passes a column
            rows = as_rows(cells_of(rows, 0))
        first, inverse = np.unique(row_digests(rows), return_index=True, return_inverse=True)[1:]
        batch_size = None if isinstance(self.batch_size, str) else self.batch_size
        options = batch_size, self.prompt, self.verbose, self._reads_whole
        return self._load().encode(take(rows, first), *options)[inverse]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of the output.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored.

        Returns
        -------
        ndarray of str
            "pretrained0", "pretrained1" and so on.
        """
        return np.array([f"pretrained{i}" for i in range(self._load().width)], dtype=object)

    def _cache_key(self) -> list[Any]:
        """What decides the vectors. A branch or a folder may change under its name."""
        is_fixed = vars(self).get("_resolved_for") == self._identity()
        fixed = self if is_fixed else clone(self).fit()
        return [os.fspath(self.model), fixed.revision_, self.prompt, self._reads_whole]

    def _identity(self) -> list[str | None]:
        return [os.fspath(self.model), self.revision]

    def _load(self) -> Any:
        backend = self._backend()
        is_fixed = vars(self).get("_resolved_for") == self._identity()
        return backend.load(self.model, self.revision_ if is_fixed else self.revision, self.device)

    def _backend(self) -> Any:
        rules.check_parameters(self, _RULES)
        if not all(map(is_installed, ("torch", "sentence_transformers", "PIL"))):
            raise ModuleNotFoundError(
                "Pretrained needs torch and the libraries of the extra 'pretrained'. In a clone of "
                'sklearn_curl, run: pip install ".[pretrained]"'
            )
        from . import hub

        return hub

    def _save_fit(self) -> Record:
        return {
            "revision": self.revision_,
            "resolved_for": self._resolved_for,
            "reads_whole": self._reads_whole,
        }

    def _load_fit(self, record: Record) -> None:
        self.revision_, self._resolved_for = record["revision"], record["resolved_for"]
        self._reads_whole = record["reads_whole"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags.preserves_dtype = []
        return tags


def as_transformer(pretrained: Any, device: Any, verbose: int) -> Any:
    """Read an estimator's ``pretrained``. A model that is given by name runs on this device."""
    if hasattr(pretrained, "transform"):
        return pretrained
    return Pretrained(pretrained, device=str(device), verbose=verbose)


def follow_move(fitted: Any, given: Any) -> None:
    """Point a fitted transformer to the folder that a parameter names, if its files are there."""
    folder = given.model if isinstance(given, Pretrained) else given
    if not (isinstance(fitted, Pretrained) and isinstance(folder, str | os.PathLike)):
        return
    is_another = os.fspath(folder) != os.fspath(fitted.model) and Path(folder).expanduser().is_dir()
    if is_another and Pretrained(folder).fit().revision_ == fitted.revision_:
        fitted.model = folder
        fitted._resolved_for = fitted._identity()  # noqa: SLF001 (of this file)
