"""The manual's links lead somewhere, and the Python examples that have no other test hold."""

import doctest
import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["boltzmann", "dialects", "guide", "options", "provenance"])
def test_the_examples_of(page):
    examples = re.findall(r"```python\n(.*?)```", Path(f"docs/{page}.md").read_text(), re.S)
    assert "assert" in "".join(examples)
    exec("".join(examples), {})


@pytest.mark.parametrize("page", ["boltzmann", "two-token"])
def test_a_students_page_needs_no_checkout(page, tmp_path, monkeypatch):
    whole = Path(f"docs/{page}.md").read_text()
    text = "\n".join(re.findall(r"```pycon\n(.*?)```", whole, re.S))
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    failed, tried = doctest.DocTestRunner().run(examples)
    assert failed == 0 and tried == whole.count("\n>>> ") > 0


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    checkout = Path("README.md").resolve().parent  # Links go to files that are not in the data.
    links = [
        (page, *link.partition("#")[::2])
        for page in [*checkout.glob("*.md"), *checkout.glob("docs/*.md")]
        for link in re.findall(r"\]\((?!https:)([^)]+)\)", page.read_text())
    ]
    assert (checkout / "README.md", "docs/guide.md", "") in links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (page, path, anchor)
