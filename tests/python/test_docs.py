"""The docs match the code: their generated parts, their links and the paths that they name."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


def prose_of(page):
    return FENCED.sub("", page.read_text())


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_walkthrough_is_current():
    page = (ROOT / "docs" / "architecture.md").read_text()
    fresh = subprocess.check_output([sys.executable, ROOT / "tools" / "walkthrough.py"], text=True)
    assert "MatMul+AddV2+Relu" in fresh
    assert page == fresh, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors_of(linked), f"{target}#{anchor}"


def test_the_files_that_docs_and_comments_name_exist():
    folders = ("src", "include", "python", "tools", "bench", "tests", "examples", "docs")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    known = "".join(f"/{path.relative_to(ROOT)}\n" for path in files)
    texts = {page: " ".join(re.findall(r"`([\w./]+)`", prose_of(page))) for page in PAGES}
    for path in files:
        if path.suffix in (".c", ".h", ".cc", ".cl") and path.is_relative_to(ROOT / "src"):
            texts[path] = " ".join(re.findall(r"//.*", path.read_text()))
    missing = {
        (str(path.relative_to(ROOT)), name)
        for path, text in texts.items()
        for name in re.findall(r"[\w/]+\.(?:c|h|cc|cl|py)\b(?!>)", text)
        if f"/{name}\n" not in known and not name.startswith("tensorflow/")
    }
    assert not missing
