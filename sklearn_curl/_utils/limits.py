"""The largest inputs that the package takes. docs/guide/limits.rst states them."""

# Each limit, and what to do beyond it
LIMITS = {
    "characters in one text": (10_000_000, "Split it into parts."),  # three long novels
    "columns": (200_000, "Select some, or give a sparse matrix."),  # thrice a table of all genes
    "sparse columns": (2**24, "Hash them into fewer."),  # 16 times what HashingVectorizer gives
    "classes": (5000, "For so many, use a MeanClassifier on the embedding, or a RecordMatcher."),
    "categories": (1_000_000, "Read it as a 'code' or as 'text', in column_kinds."),
    "pixels in one row": (2**20, "Scale them down, or read pictures with Pretrained."),
    "pixels in one picture": (150_000_000, "Scale it down."),  # Pillow refuses 179 million
    "candidates for one record": (1000, "Ask for fewer."),
    "links": (50_000_000, "Drop the copies, or pass one_to_one=True."),  # about 4 GB
}


def check_limit(what: str, size: int, owner: str) -> None:
    most, remedy = LIMITS[what]
    if size > most:
        raise ValueError(f"{owner} has {size:,} {what}, but the limit is {most:,}. {remedy}")
