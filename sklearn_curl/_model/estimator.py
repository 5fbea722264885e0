"""What the estimators share: fits that succeed or change nothing, and lasting pickles."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar

from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from .._data.rows import Rows, Stacked, take
from .._version import __version__
from .format import FORMAT, Record, on_the_cpu
from .migration import up_to_date

_ROUTED_METHODS = ("fit", "partial_fit", "score", "predict", "predict_proba", "decision_function")


@contextmanager
def unchanged_on_error(estimator: BaseEstimator) -> Iterator[None]:
    """Restore the estimator's attributes if the block raises.

    The snapshot is shallow: the block must replace attributes, not change them in place.
    """
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


def forget_fit(estimator: BaseEstimator) -> None:
    """Remove the public fitted attributes, so that none outlives a refit."""
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)


def check_columns(estimator: BaseEstimator, rows: Rows, *, reset: bool) -> None:
    """Record or compare the number and the names of the columns, if the rows have any."""
    if len(rows.shape) > 1:
        some = take(rows, slice(1)) if isinstance(rows, Stacked) else rows
        validate_data(estimator, some, reset=reset, skip_check_array=True)


def seed_of(random_state: Any, memory: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    if random_state is None and memory is not None:
        return 0  # only a repeatable fit can be cached
    return int(check_random_state(random_state).randint(2**31 - 1))


def check_format(state: Record, name: str) -> None:
    if state["format"] > FORMAT:
        raise ValueError(
            f"This {name} was saved by sklearn_curl {state['written_by']} in format "
            f"{state['format']}, but sklearn_curl {__version__} reads formats up to {FORMAT}. "
            "Upgrade sklearn_curl to load it."
        )


class LastingEstimator(BaseEstimator):
    """An estimator that pickles in the package's file format.

    A subclass says how its fit becomes a record, and which attributes that record stands for.
    Any others, such as the user's own, are saved as they are.
    """

    _fit_attributes: ClassVar[tuple[str, ...]]

    def _save_fit(self) -> Record:
        raise NotImplementedError

    def _load_fit(self, record: Record) -> None:
        raise NotImplementedError

    def __getstate__(self) -> Record:
        other, requests = dict(vars(self)), {}
        if other.pop("_metadata_request", None) is not None:
            routing = self.get_metadata_routing()
            requests = {name: dict(getattr(routing, name).requests) for name in _ROUTED_METHODS}
        is_fitted = all(name in other for name in self._fit_attributes)
        for name in self._fit_attributes if is_fitted else ():
            del other[name]
        names = [name for name in _defaults(type(self)) if name in other]
        parameters = {name: other.pop(name) for name in names}
        if is_fitted:  # an estimator that is on its way to a worker still needs those rows
            parameters = _without_rows(parameters)
        return {
            "format": FORMAT,
            "written_by": __version__,
            "parameters": {name: _portable(value) for name, value in parameters.items()},
            "requests": requests,
            "n_features": other.pop("n_features_in_", None),
            "feature_names": other.pop("feature_names_in_", None),
            "fitted": self._save_fit() if is_fitted else None,
            "other": other,
        }

    def __setstate__(self, state: Record) -> None:
        check_format(state, type(self).__name__)
        state = up_to_date(state)
        self.__dict__.update({**_defaults(type(self)), **state["parameters"], **state["other"]})
        for key in ("n_features", "feature_names"):
            if state[key] is not None:
                setattr(self, f"{key}_in_", state[key])
        if state["fitted"] is not None:
            self._load_fit(state["fitted"])
        with config_context(enable_metadata_routing=True):
            for method, requests in state["requests"].items():
                if requests:
                    getattr(self, f"set_{method}_request")(**requests)


def _defaults(cls: type) -> dict[str, Any]:
    """What a file gets for a parameter that it lacks. A user's subclass may not list them all."""
    bases = [base for base in reversed(cls.__mro__) if issubclass(base, LastingEstimator)]
    parameters = [p for base in bases for p in inspect.signature(base).parameters.values()]
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _without_rows(parameters: Record) -> Record:
    """Leave out those of the package's callbacks that hold rows, also from an inner embedder."""
    parameters = dict(parameters)
    if isinstance(callbacks := parameters.get("callbacks"), list | tuple):
        named = [(item, item[-1] if isinstance(item, tuple) else item) for item in callbacks]
        parameters["callbacks"] = [item for item, own in named if not hasattr(own, "_holds_rows")]
    embedder = parameters.get("embedder")
    if isinstance(embedder, LastingEstimator) and embedder.callbacks:
        kept = _without_rows({"callbacks": embedder.callbacks})
        parameters["embedder"] = clone(embedder).set_params(**kept)
    return parameters


def _portable(value: Any) -> Any:
    """A parameter as it loads on a machine without a GPU or, if that can be, without torch."""
    torch = sys.modules.get("torch")
    if torch is None or isinstance(value, str | Real | None | LastingEstimator):
        return value
    return str(value) if isinstance(value, torch.device) else on_the_cpu(value)
