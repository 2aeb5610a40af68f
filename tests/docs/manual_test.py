"""The Python examples of the pages that have no test of their own run, and their asserts hold."""

import doctest
import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["dialects", "provenance", "python", "seeds", "study"])
def test_the_examples_of(page):
    examples = re.findall(r"```python\n(.*?)```", Path(f"docs/{page}.md").read_text(), re.S)
    assert "assert" in "".join(examples)
    exec("".join(examples), {})


@pytest.mark.parametrize("page", ["boltzmann", "two-token"])
def test_a_students_page_needs_no_checkout(page, tmp_path, monkeypatch):
    text = "\n".join(re.findall(r"```pycon\n(.*?)```", Path(f"docs/{page}.md").read_text(), re.S))
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    failed, tried = doctest.DocTestRunner().run(examples)
    assert failed == 0 and tried > 10
