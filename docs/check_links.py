"""Fail if a built page links to a missing file or anchor, or loads anything from another host."""

import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.anchors, self.links = {""}, []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.anchors.add(attributes.get("id"))
        self.links += [(tag, attributes[key]) for key in ("href", "src") if attributes.get(key)]


def faults(pages):
    for path, page in pages.items():
        for tag, link in page.links:
            url = urlsplit(link)
            if url.scheme or url.netloc:
                if tag != "a" and url.scheme != "data":
                    yield f"{path}: loads {link}"
                continue
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            anchors = pages[target].anchors if target in pages else {""}
            if not target.exists() or unquote(url.fragment) not in anchors:
                yield f"{path}: dead link {link}"


if __name__ == "__main__":
    site = Path(sys.argv[1]).resolve()
    pages = {path: Page(path) for path in site.rglob("*.html") if "_static" not in path.parts}
    found = list(faults(pages))
    print(*found, f"{len(pages)} pages, {len(found)} bad links", sep="\n")
    sys.exit(bool(found) or not pages)
