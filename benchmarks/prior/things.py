"""Made-up kinds of things: people, businesses, products, papers, titles and rows of anything.

A thing has a value for each of its parts, such as a surname or a model number. A column joins
some parts. A relative is another thing that differs in a few parts, and keeps the rest.
"""

import math
import random
import re
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from itertools import accumulate

AMOUNT = re.compile(r"\d+\.\d\d")
LETTERS, DIGITS = "abcdefghijklmnopqrstuvwxyz", "0123456789"
ONSETS = [
    "b",
    "c",
    "d",
    "f",
    "g",
    "h",
    "j",
    "k",
    "l",
    "m",
    "n",
    "p",
    "r",
    "s",
    "t",
    "v",
    "w",
    "br",
    "ch",
    "st",
    "tr",
    "sh",
    "th",
    "gr",
    "pl",
    "m",
    "s",
    "l",
    "r",
    "t",
] + 4 * [""]
VOWELS = ["a", "e", "i", "o", "u", "a", "e", "i", "o", "a", "e", "ea", "ou", "ia", "y"]
CODAS = ["n", "r", "l", "s", "t", "m", "d", "ck", "ng", "rt", "nd", "ll"] + 12 * [""]
ENDINGS = [
    "s",
    "er",
    "ing",
    "ton",
    "son",
    "ine",
    "al",
    "ian",
    "ley",
    "ford",
    "man",
    "ville",
    "ation",
    "ic",
    "a",
]


def between(low, high):
    """A number whose logarithm is uniform."""
    return math.exp(random.uniform(math.log(low), math.log(high)))


def chance(probability):
    return random.random() < probability


@cache
def all_words():
    """Words that share stems and endings, as those of a language do."""
    rng = random.Random(0)

    def stem():
        n_syllables = rng.choice([1, 2, 2, 2, 3])
        return "".join(rng.choice(own) for own in n_syllables * [ONSETS, VOWELS, CODAS])

    stems = [own for own in (stem() for _ in range(20_000)) if 2 < len(own) < 11]
    return sorted({rng.choice(stems) + rng.choice([*ENDINGS, *20 * [""]]) for _ in range(90_000)})


def one_of(values, skew=None):
    """Draw by Zipf's law."""
    skew = random.uniform(0.3, 1.15) if skew is None else skew
    start = random.choice([1, 2, 5])
    weights = list(accumulate((rank + start) ** -skew for rank in range(len(values))))
    return lambda: random.choices(values, cum_weights=weights)[0]


def word(least, most, skew=None):
    return one_of(random.sample(all_words(), round(between(least, most))), skew)


def several(draw, least, most):
    return lambda: " ".join(draw() for _ in range(random.randint(least, most)))


def joined(*draws):
    return lambda: " ".join(draw() for draw in draws)


def sometimes(draw, least=0.1, most=0.9):
    share = random.uniform(least, most)
    return lambda: draw() if chance(share) else ""


def pooled(draw, least, most):
    """Values that recur, such as the names of authors."""
    return one_of([draw() for _ in range(round(between(least, most)))])


def characters(*alphabets):
    return lambda: "".join(map(random.choice, alphabets))


def digits(least, most):
    fixed = [random.choice(DIGITS[1:]) for _ in range(random.randint(1, least // 2))]
    return characters(*fixed, *(random.randint(least, most) - len(fixed)) * [DIGITS])


def code():
    def draw():
        shape = random.randint(1, 4) * [LETTERS] + random.randint(1, 4) * [DIGITS]
        return characters(*shape, *random.choice([0, 0, 1, 2]) * [LETTERS])()

    return draw


def number(least, most):
    return lambda: str(random.randint(least, most))


def year():
    return one_of([str(2020 - age) for age in range(round(between(5, 130)))], 0.3)


def day():
    span, unknown = round(between(300, 40_000)), random.choice([0, 0, 0, 0.2])

    def draw():
        own = date(2020, 1, 1) - timedelta(random.randrange(span))
        return (own.replace(month=1, day=1) if chance(unknown) else own).isoformat()

    return draw


def jargon(draw):
    """Words with some measures and codes among them."""
    others = pooled(random.choice([number(1, 2000), code()]), 20, 3000), number(1, 64)
    share = random.uniform(0, 0.25)
    return lambda: random.choice(others)() if chance(share) else draw()


def amount():
    is_round = chance(0.5)
    return lambda: f"{round(between(3, 900), -1) + 9.99 if is_round else between(3, 900):.2f}"


def grade():
    kinds = [
        list(LETTERS[:6]),
        ["i", "ii", "iii", "iv", "v", "vi", "vii"],
        list(map(str, range(1, 20))),
    ]
    return one_of(random.choice(kinds))


@dataclass
class Kind:
    """``parts`` draw a value each. The other texts name parts, with spaces between them.

    The first ``n_needed`` of the ``columns`` are always there. Each of the ``relations`` has the
    parts in which one sort of relative differs.
    """

    parts: dict
    columns: list
    relations: list
    n_needed: int = 1
    is_free_text: bool = False
    dispensable: str = ""  # often left out
    unique: str = ""  # not swayed by a thing's type
    stable: str = ""  # mistyped at times, but never another value
    serial: str = ""  # all that tells the members of a series apart
    most_related: float = 0.7
    is_dirty: bool = False
    is_careful: bool = False
    is_for_sale: bool = False


def _place_parts():
    return {
        "house": number(1, random.choice([99, 200, 9000])),
        "street": joined(sometimes(word(4, 5), 0, 0.6), word(30, 5000), word(3, 12)),
        "town": several(word(5, 3000), 1, random.choice([1, 2, 3])),
        "zip": pooled(random.choice([digits(4, 5), joined(code(), code())]), 30, 8000),
        "phone": digits(7, 11),
    }


def people():
    given = word(30, 3000)
    parts = _place_parts() | {
        "title": sometimes(word(3, 8), *random.choice([(0, 0), (0, 0.3), (1, 1)])),
        "first": given,
        "middle": sometimes(
            several(given, 1, random.choice([1, 3])), 0, random.choice([0, 0.8, 1])
        ),
        "last": word(300, 30_000, random.uniform(0.1, 0.9)),
        "born": random.choice([day(), day(), day(), number(1, 80), year()]),
        "sex": word(2, 2),
        "trade": several(word(3, 400), 1, random.choice([1, 2])),
        "status": word(2, 5),
        "rank": word(2, 8),
        "id": digits(6, 10),
        "host": word(2, 20),
    }
    name = random.choice(
        [["first", "last"], ["first middle", "last"], *2 * [["title first middle last"]]]
    )
    address = random.choice([["house street", "town", "zip"], ["house street town zip"]])
    others = ["born", "born", "phone", "sex", "trade", "status", "rank", "id", "first last host"]
    address = address if chance(0.65) else []
    own = "title first middle born sex trade id host"
    relations = [
        own,
        own,
        f"{own} phone",
        "title middle born sex trade id",  # named after a parent or a spouse
        f"{own} last phone",  # a lodger
        f"{own} last phone house",  # a neighbour
        "middle born trade status id host house street town zip phone",  # a namesake
    ]
    return Kind(
        parts,
        name + address + others,
        relations,
        len(name),
        dispensable="title middle",
        unique="last phone id house",
        stable="born id",
    )


def businesses():
    parts = _place_parts() | {
        "owner": sometimes(pooled(several(word(50, 2000), 1, 4), 5, 100), 0, 0.7),
        "name": several(word(300, 20_000), 1, random.randint(1, 3)),
        "sort": several(word(4, 60), 0, random.randint(1, 3)),
        "branch": sometimes(random.choice([grade(), word(20, 2000)]), 0, 0.4),
        "trade": several(word(4, 80), 1, 2),
        "size": amount(),
    }
    address = random.choice([["house street", "town", "zip"], ["house street town"]])
    place = "branch house street zip phone size"
    relations = [place, f"{place} town", f"name {place}", "name sort trade phone size owner"]
    columns = ["owner name sort branch", *address, "phone", "phone", "trade", "size"]
    return Kind(
        parts,
        columns,
        relations,
        is_free_text=True,
        dispensable="owner sort branch town",
        unique="name phone house",
        stable="branch",
        serial="branch",
    )


def products():
    words = word(500, 8000, random.uniform(0.8, 1.1))
    parts = {
        "brand": several(word(5, 400), 1, random.choice([1, 2])),
        "line": several(words, 1, random.randint(2, 5)),
        "sort": pooled(several(word(30, 400), 1, 3), 5, 200),
        "model": sometimes(code(), *random.choice([(0, 0.3), (0.7, 1), (0.9, 1)])),
        "version": sometimes(random.choice([grade(), year(), number(1, 64)]), 0.1, 0.8),
        "colour": sometimes(word(4, 30)),
        "extra": several(jargon(word(10, 200)), 0, 3),
        "about": several(jargon(words), 3, round(between(6, 60))),
        "price": amount(),
    }
    title = "brand line sort version colour extra model"
    about = random.choice(["about", f"{title} about"])
    relations = [
        "model price",
        "model version price",
        "model colour",
        "model version colour extra price",
        "model line extra price about",
        "model line sort extra version price about",
    ]
    columns = [title, about, "brand", "price", "price", "sort", "model"]
    return Kind(
        parts,
        columns,
        relations,
        is_free_text=True,
        dispensable="brand sort extra about colour"
        + random.choice(["", "", "", " version", " model version"]),
        unique="model",
        stable="model version",
        serial="version",
        most_related=0.9,
        is_for_sale=True,
    )


def works():
    """Papers, books and songs."""
    author = pooled(joined(word(100, 2000), word(500, 10_000, 0.4)), 50, 5000)
    words = word(800, 10_000, random.uniform(0.85, 1.15))
    parts = {
        "title": several(words, 1, round(between(2, 11))),
        "subtitle": sometimes(several(words, 1, 4), 0, 0.4),
        "author": author,
        "others": several(author, 0, random.choice([0, 3, 5])),
        "venue": pooled(several(words, 1, 6), 4, 1500),
        "year": random.choice([year(), year(), day()]),
        "length": random.choice([number(60, 500), amount()]),
        "genre": several(word(5, 50), 1, 3),
    }
    relations = [
        "title subtitle length",
        "title subtitle length venue year",
        "title subtitle length others venue year",
        "subtitle venue year length",
        "author others venue year length",
    ]
    columns = ["title subtitle", "author others", "venue", "year", "length", "genre"]
    return Kind(
        parts,
        columns,
        relations,
        n_needed=2,
        is_free_text=chance(0.5),
        dispensable="subtitle others",
        unique="title",
        stable="title",
    )


def titles():
    """Names of anything, in one column."""
    parts = {
        "when": sometimes(year(), *random.choice([(0, 0), (0, 0.1), (0.6, 1)])),
        "name": several(word(200, 30_000), 1, random.randint(1, 3)),
        "rank": sometimes(grade(), 0, random.choice([0.05, 0.5])),
        "sort": sometimes(pooled(several(word(8, 300), 1, 3), 2, 100), 0.1, 1),
        "where": sometimes(several(word(20, 3000), 1, 2), 0.1, 0.9),
        "note": sometimes(word(1, 15), 0, 0.4),
    }
    relations = ["when rank", "where", "name", "name where", "sort note", "rank where note"]
    order = "when name rank sort where note"
    return Kind(
        parts,
        [order],
        relations,
        is_free_text=True,
        dispensable="sort where note",
        unique="name",
        stable="when rank",
        serial=random.choice(["when", "rank"]),
        most_related=0.5,
    )


def anything():
    """Columns of any sort, down to a table of categories alone."""
    makers = [
        lambda: word(2, 12),
        lambda: word(5, 300),
        lambda: several(word(100, 20_000), 1, random.randint(1, 6)),
        lambda: several(word(1000, 20_000, 1), 5, 50),
        lambda: number(0, round(between(3, 10_000))),
        lambda: digits(4, 12),
        *(code, day, amount, year),
    ]
    n_columns = round(between(2, 14) if chance(0.85) else between(14, 32))
    if chance(0.2):
        makers, n_columns = makers[:2], max(n_columns, 8)
    parts = {f"p{i}": random.choice(makers)() for i in range(n_columns)}
    names = list(parts)
    relations = [" ".join(random.sample(names, 1 + len(names) // 2)) for _ in range(3)]
    return Kind(parts, names, relations, unique=names[0], stable=" ".join(names[::3]))


KINDS = {people: 5, businesses: 3, products: 5, works: 2, titles: 5, anything: 2}  # and how often
