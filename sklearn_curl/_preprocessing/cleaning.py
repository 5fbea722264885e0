"""Taking out of a text what is not its message. Saved models rely on the rules for markup."""

import html
import re
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import chain
from typing import Self

import numpy as np

from .._data.graph import SimilarityGraph, offsets_of
from .._data.rows import Rows, as_objects, chunks, take, whole
from .boilerplate import Boilerplate
from .sharing import once
from .tokens import as_text

_MOST_THREADS, _MOST_MESSAGES, _MOST_CHARACTERS = 1000, 6, 300_000  # to learn boilerplate from
_CLOSED = re.compile(r"</([a-z][\w:]{0,30})\s{0,9}>", re.IGNORECASE)
_LEFT_OPEN = {"br", "hr", "img", "meta", "link", "p", "li", "html", "body", "div", "span"}
_IS_HTML = re.compile(
    r"</(?:html|body|div|p|span|a|b|i|u|em|strong|font|t[dr]|table|li|h\d|pre|code|blockquote)>"
    r"|<br ?/?>|<p>|<!doctype html|<(?:html|body|div|p|img) [a-z]+=",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&(?:[a-z]{2,8}|#\d{1,7}|#x[\da-f]{1,6});", re.IGNORECASE)
_UNSEEN = {"script", "style", "title", "xml"}
_INLINE = {"a", "b", "i", "u", "em", "strong", "span", "font", "code", "sub", "sup", "mark"}


@dataclass
class Cleaner:
    """It removes markup, and any ``boilerplate`` that the groups of the fit showed."""

    boilerplate: Boilerplate | None

    @classmethod
    def fit(cls, texts: Rows, graph: SimilarityGraph | None) -> Self:
        return cls(None if graph is None else Boilerplate.learn(_some_threads(texts, graph)))

    def clean(self, texts: Rows) -> np.ndarray:
        plain = once(texts, "markup", lambda: _without_markup(texts))
        if self.boilerplate is None:
            return plain
        parts = (self.boilerplate.remove(chunk.tolist()) for chunk in chunks(plain, 1024))
        return as_objects(list(chain.from_iterable(parts)))


def _without_markup(texts: Rows) -> np.ndarray:
    plain = (text if type(text) is str else as_text(text) for text in whole(texts).tolist())
    return as_objects([without_markup(t) if "<" in t or "&" in t else t for t in plain])


def _some_threads(texts: Rows, graph: SimilarityGraph) -> list[list[str]]:
    rng = np.random.default_rng(0)
    some = graph.subset(rng.choice(len(graph), min(len(graph), _MOST_THREADS), replace=False))
    threads, n_characters = [], 0
    for rows in np.split(some.members, offsets_of(some.sizes)[1:-1]):
        threads.append(_without_markup(take(texts, rows[:_MOST_MESSAGES])).tolist())
        n_characters += sum(map(len, threads[-1]))
        if n_characters > _MOST_CHARACTERS and len(threads) >= 40:
            break
    return threads


class _Reader(HTMLParser):
    """A tag that is never closed, such as the one in ``List<int>``, stays as it was typed."""

    def __init__(self, tags: set[str]) -> None:
        super().__init__()
        self.tags, self.is_hidden = tags, False
        self.parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag not in self.tags:
            self.handle_data(self.get_starttag_text() or "")
            return
        self.handle_endtag(tag)
        self.is_hidden |= tag in _UNSEEN

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        self.is_hidden &= tag not in _UNSEEN
        self.parts.append("" if tag in _INLINE else "\n")

    def handle_data(self, data: str) -> None:
        if not self.is_hidden:
            self.parts.append(data)

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """The base class raises at a section that it does not know, such as ``<![x]>``."""
        return self.parse_bogus_comment(i)


def without_markup(text: str) -> str:
    if "<" in text and _IS_HTML.search(text):
        reader = _Reader(_LEFT_OPEN | {tag.lower() for tag in _CLOSED.findall(text)})
        tags, end, rest = text.rpartition(">")  # the parser would search the rest at every "<"
        reader.feed(tags + end + rest.replace("<", "&lt;"))
        reader.close()
        return "\n".join(filter(None, map(str.strip, "".join(reader.parts).splitlines())))
    if "&" in text:
        return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return text
