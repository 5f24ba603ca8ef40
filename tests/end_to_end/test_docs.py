"""The manual's links lead somewhere, and it names every flag."""

import re

import pytest
from program import ROOT

README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
COMMANDS = "fit tune predict profile inspect export produce report keygen doctor"


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each link that is no URL."""
    for target in re.findall(r"\]\(([^):]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """The anchors of a page's headings, as GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [README, *MANUAL], ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), path


def test_the_readme_lists_every_page():
    assert set(MANUAL) <= {path for path, _ in links(README)}


def test_every_flag_is_in_the_manual(glmfeed):
    def flags(text):
        return set(re.findall(r"--[a-z][a-z0-9-]*", text))

    documented = flags("\n".join(page.read_text() for page in MANUAL))
    for command in COMMANDS.split():
        assert not flags(glmfeed.run(command, "--help").stdout) - documented, command
