"""What both estimators share: fits that succeed or change nothing, and lasting pickles."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn import config_context
from sklearn.base import BaseEstimator

from ._version import __version__

FORMAT = 1
_ROUTED_METHODS = ("fit", "partial_fit", "score")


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


class LastingEstimator(BaseEstimator):
    """An estimator whose pickled state is versioned and made of plain values.

    The name of every instance attribute is part of the file format. To change one, raise
    ``FORMAT`` and migrate older states in ``__setstate__``. A new parameter needs no migration:
    older files get its default.
    """

    def _pack(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Replace attributes that are not plain values by ones that are."""
        return attributes

    def _unpack(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Undo `_pack`."""
        return attributes

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        requests = {}
        if attributes.pop("_metadata_request", None) is not None:
            routing = self.get_metadata_routing()
            requests = {name: dict(getattr(routing, name).requests) for name in _ROUTED_METHODS}
        return {
            "format": FORMAT,
            "written_by": __version__,
            "attributes": self._pack(attributes),
            "requests": requests,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved by sklearn_curl {state['written_by']} in "
                f"format {state['format']}, but sklearn_curl {__version__} reads formats up to "
                f"{FORMAT}. Upgrade sklearn_curl to load it."
            )
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.__dict__.update(self._unpack({**defaults, **state["attributes"]}))
        with config_context(enable_metadata_routing=True):
            for method, requests in state["requests"].items():
                if requests:
                    getattr(self, f"set_{method}_request")(**requests)
