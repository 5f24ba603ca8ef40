"""Parses the HTML pages that the program writes."""

from html.parser import HTMLParser
from pathlib import Path


class Page(HTMLParser):
    """A page's tags in order, its attributes' names, its plots' titles and its text."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.plots, self.text = [], set(), [], ""
        self.source = Path(path).read_text()
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}
        if tag == "svg":
            self.plots.append(dict(attrs).get("aria-label"))

    def handle_data(self, data):
        self.text += data
