"""How a source enters a thing as a record, with its habits and its mistakes."""

import random
import zlib

from benchmarks.prior.things import (
    AMOUNT,
    DIGITS,
    ENDINGS,
    LETTERS,
    between,
    chance,
    code,
    digits,
    jargon,
    several,
    word,
)


def rate(most, share_with_none=0.3):
    """The chance of a mistake, which some sources never make."""
    return 0 if chance(share_with_none) else between(most / 15, most)


def typo(text):
    place = random.randrange(len(text))
    if text[place] in "-. " or len(text) < 3:
        return text
    new = random.choice(DIGITS if text[place].isdigit() else LETTERS)
    head, own, after, tail = text[:place], text[place], text[place + 1 :][:1], text[place + 2 :]
    slips = [new + after, after + own]
    if len(text) > 3 and "-" not in text:
        slips += [after, own + own + after, own + new + after]
    return head + random.choice(slips) + tail


class Habits:
    """How one source enters one column. Most attributes are the chance of one sort of mistake."""

    def __init__(self, kind, names, noise, is_needed):
        self.kind, self.names = kind, names
        free = 1 if kind.is_free_text else 0.25
        self.missing = (
            rate(0.2, 0.7) if is_needed else random.choice([0, rate(0.3), random.uniform(0, 0.6)])
        )
        if names == ["about"] or (kind.is_free_text and not is_needed and chance(0.1)):
            self.missing = random.uniform(0, 0.9)
        self.typo = noise * (rate(0.3, 0.3) if kind.is_free_text else rate(0.8, 0.15))
        self.changed = noise * (rate(0.05, 0.6) if is_needed else rate(0.35, 0.6))
        if len(kind.columns) == 1:  # Titles get reworded.
            self.changed = noise * rate(0.3, 0.15)
        if names == ["first"]:  # a nickname
            self.changed = noise * rate(0.3, 0.6)
        if kind.is_dirty:
            self.missing = random.uniform(0, 0.15 if is_needed else 0.55)
            self.typo = random.uniform(0.03, 0.3)
            self.changed = random.uniform(0, 0.4 if names == ["first"] else 0.15)
        if kind.is_careful:
            self.changed, self.missing = 0, rate(0.2, 0.6)
        self.shortened = noise * rate(0.3, 0.5)
        self.lost = noise * free * rate(0.4)
        self.added = noise * free * (rate(1.2) if len(kind.columns) > 1 else random.uniform(0, 0.5))
        self.reworded = noise * free * rate(0.25)
        self.moved = noise * free * rate(0.8, 0.5)
        self.left_out = {
            name: noise * rate(1, 0.3 * (1 - free)) for name in kind.dispensable.split()
        }
        self.own_words = random.choice([0, random.uniform(0.3, 1), 0.9])
        self.drift = rate(0.4, 0.15)
        self.filler = jargon(word(2, 3000, 1)) if kind.is_for_sale else word(2, 3000, 1)
        is_listing = kind.is_for_sale and is_needed
        self.stock_number = random.choice([code(), digits(4, 9)])
        self.numbered = is_listing * rate(0.9, 0.5)
        self.recoded = rate(0.35, 0.4) * noise
        if is_listing and chance(0.5):  # Shops word their titles freely.
            self.added, self.lost = random.uniform(0.3, 0.8), random.uniform(0.05, 0.3)
        self.synonyms, self.salt = rate(0.5, 0.6) * noise, random.random()
        self.heading = several(word(50, 60), 1, 25)() if chance(0.01) else ""
        self.placeholder = " ".join(kind.parts[name]() for name in names)

    def enter(self, thing, care):
        """``care`` scales the mistakes, and is 0 for a clean record."""
        if chance(self.missing * min(1, 0.5 + care)):
            return ""
        words = []
        for name in self.names:
            if chance(care * self.left_out.get(name, 0)):
                continue
            value = thing[name]
            if AMOUNT.fullmatch(value) and self.drift and chance(0.7):
                value = f"{float(value) * random.lognormvariate(0, self.drift):.2f}"
            elif chance(care * self.changed) and name not in self.kind.stable.split():
                value = self.kind.parts[name]()
            elif name == "about" and self.own_words:  # each shop writes its own description
                kept = [own for own in value.split() if not chance(self.own_words)]
                value = " ".join([*kept, self.kind.parts[name]()])
            words += value.split()
        if not words:
            return ""
        words = [self._spelled(own, care) for own in words if not chance(care * self.lost)] or words
        while chance(min(0.6, care * self.typo)):
            place = random.randrange(len(words))
            is_word = words[place].isalpha() and len(words[place]) > 3
            is_copied = self.kind.is_free_text and not is_word and chance(0.9)
            words[place] = words[place] if is_copied else typo(words[place])
        is_text = not words[0][0].isdigit() or len(words) > 1
        while is_text and chance(min(0.75, care * self.added)):
            words.insert(random.choice([len(words), random.randint(0, len(words))]), self.filler())
        if len(words) > 1 and chance(care * self.moved):
            place = random.randrange(1, len(words))
            glued = [*words[: place - 1], words[place - 1] + words[place], *words[place + 1 :]]
            words = glued if chance(0.3) else words[place:] + words[:place]
        if chance(self.numbered):
            words.append(self.stock_number())
        return " ".join([self.heading, *words]).strip()

    def _spelled(self, own, care):
        if not own.isalpha() or len(own) < 4:
            is_code = not own[0].isdigit() and not own.isalpha()
            return own + random.choice(LETTERS) if is_code and chance(care * self.recoded) else own
        if self.synonyms and zlib.crc32(f"{own}{self.salt}".encode()) < self.synonyms * 2**31:
            return own[:3] if len(own) % 2 else own[::-1]
        if chance(care * self.shortened):
            return own[: random.choice([1, 1, 3, 4])]
        if chance(care * self.reworded):
            return own[:-1] + random.choice(ENDINGS) if chance(0.6) else self.filler()
        return own


class Source:
    """One way of entering whole records."""

    def __init__(self, kind, columns, noise):
        self.habits = [
            Habits(kind, names, noise, place < kind.n_needed) for place, names in enumerate(columns)
        ]
        self.spread = random.uniform(0, 0.8)
        self.anonymous = rate(0.1, 0.7)  # records whose unknown cells hold placeholders
        self.swapped = rate(0.3, 0.85) * (len(columns) > 1)

    def enter(self, thing, is_clean):
        care = 0 if is_clean else random.lognormvariate(0, self.spread)
        cells = [own.enter(thing, care) for own in self.habits]
        if chance(self.anonymous):
            for place in range(self.habits[0].kind.n_needed, len(cells)):
                cells[place] = self.habits[place].placeholder if chance(0.85) else cells[place]
        if chance(self.swapped):
            one, other = random.sample(range(len(cells)), 2)
            moved = f"{cells[one]} {cells[other]}".strip(), ""
            cells[one], cells[other] = moved if chance(0.6) else (cells[other], cells[one])
        return cells
