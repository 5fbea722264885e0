"""The package's warnings."""


class NoSimilarityWarning(UserWarning):
    """Neither ``groups`` nor ``pairs`` arrived, so each row was paired with a noisy copy."""

    __module__ = "sklearn_curl"


class NothingLearnedWarning(UserWarning):
    """Held-out partners ranked no better than chance, so the encoder was left untrained."""

    __module__ = "sklearn_curl"
