import re

import pytest

from tests.reference import commands, schemas
from tests.support import PROJECT

PAGES = [PROJECT / "README.md", PROJECT / "CONTRIBUTING.md", *sorted(PROJECT.glob("docs/*.md"))]
PAGES += sorted(PROJECT.glob("docs/guides/*.md"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("generated", [commands, schemas], ids=lambda module: module.PAGE.name)
def test_the_generated_pages_are_current(generated):
    assert generated.PAGE.read_text("utf-8") == generated.page(), "Run: python -m tests.reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    targets = [(page.parent / name if name else page, anchor) for name, anchor in links]
    assert [link for link in targets if not link[0].exists() or (link[1] and link[1] not in anchors(link[0]))] == []


def test_the_readme_names_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(PROJECT)}" not in readme] == []


def test_the_pages_that_messages_and_comments_name_exist():
    sources = [path for folder in ("edgekit", "profiles", "quant", "tui") for path in (PROJECT / folder).rglob("*.py")]
    named = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named
    assert [name for name in named if not (PROJECT / name).exists()] == []


def test_the_files_that_contributing_names_exist():
    named = re.findall(r"`([\w.]+/[\w./]*)`", (PROJECT / "CONTRIBUTING.md").read_text("utf-8"))
    assert named
    assert [name for name in named if not (PROJECT / name).exists()] == []
