"""The package's warnings."""


class NoSimilarityWarning(UserWarning):
    """Neither ``groups`` nor ``pairs`` arrived, so nothing said which rows are similar."""

    __module__ = "sklearn_curl"


class NothingLearnedWarning(UserWarning):
    """Held-out partners ranked no better than chance, so the encoder was left untrained."""

    __module__ = "sklearn_curl"
