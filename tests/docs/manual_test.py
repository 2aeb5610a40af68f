"""The Python examples of the pages that have no test of their own run, and their asserts hold."""

import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "page", ["boltzmann", "dialects", "provenance", "python", "seeds", "study", "two-token"]
)
def test_the_examples_of(page):
    examples = re.findall(r"```python\n(.*?)```", Path(f"docs/{page}.md").read_text(), re.S)
    assert "assert" in "".join(examples)
    exec("".join(examples), {})
