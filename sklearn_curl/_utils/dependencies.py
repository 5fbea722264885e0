"""Libraries that an installation for serving leaves out."""

import importlib


def is_installed(library: str) -> bool:
    try:
        importlib.import_module(library)
    except ModuleNotFoundError as error:
        if error.name != library:
            raise
        return False
    return True


def require(purpose: str, *libraries: str) -> None:
    """Import the libraries, or say in one sentence what needs them."""
    if missing := [library for library in libraries if not is_installed(library)]:
        raise ModuleNotFoundError(
            f"{purpose} needs {' and '.join(missing)}, which this environment lacks: "
            f"pip install {' '.join(missing)}",
            name=missing[0],
        )
