"""The other tests here pass with other releases of transformers, and with more configs."""

import hashlib
import os
import subprocess
import sys

import pytest
from save_rows import cache_folder

RELEASES = {
    "oldest": ["transformers==4.57.1", "pillow", "peft==0.17.1"],  # The floor in pyproject.toml.
    "newest": ["transformers==5.27.1", "pillow", "peft==0.22.0"],
    "pinned": ["pillow"],  # The rest is in tools/env/python.yml.
}
ALL = ["assisted", "configs", "generate", "head", "images", "models", "owners", "routes", "study"]


def python_with(requirements):
    """A virtual environment over this one, so that it shares torch."""
    key = hashlib.sha256(repr([sys.prefix, requirements]).encode()).hexdigest()[:12]
    venv = cache_folder() / f"transformers-{key}"
    if not (venv / ".complete").exists():
        subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", venv], check=True)
        pip = [venv / "bin/pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*pip, *requirements], check=True)
        (venv / ".complete").touch()
    return venv / "bin/python"


@pytest.mark.parametrize(
    ("release", "tests"),
    [
        ("oldest", ALL),
        ("pinned", ["configs", "images"]),
        ("newest", ALL),
    ],
)
def test_release(release, tests):
    files = [f"tests/transformers/{name}_test.py" for name in tests]
    command = [python_with(RELEASES[release]), "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    subprocess.run([*command, *files], env=os.environ | {"KBT_CASES": "10"}, check=True)
