"""Installs each engine once, beside the Python of tools/python, and reads the manual's examples.

An engine that can already be imported is left alone, so PYTHONPATH can name another release.
"""

import importlib.util
import os
import re
import site
import subprocess
import sys
from pathlib import Path


def install_llama_cpp():
    if importlib.util.find_spec("llama_cpp"):
        return
    command = ["tools/provision", "tests/python_engines/llama-cpp-python.yml"]
    prefix = Path(subprocess.check_output(command, text=True).strip())
    os.environ["LLAMA_CPP_LIB_PATH"] = str(prefix / "lib")
    sys.path.append(str(prefix / "lib/python3.11/site-packages"))


def install_mlx():
    # torch cannot load once MLX has brought in the system's older libstdc++.
    importlib.import_module("torch")

    os.environ["MLX_DISABLE_COMPILE"] = "1"  # On a CPU it would run g++ for each fused kernel.
    if importlib.util.find_spec("mlx_lm"):
        return
    command = ["tools/venv", "tests/python_engines/mlx.txt"]
    venv = Path(subprocess.check_output(command, text=True).strip())
    site.addsitedir(str(next(venv.glob("lib/python*/site-packages"))))


def examples(heading):
    """The Python under a heading of the manual, as one program."""
    section = Path("docs/python-engines.md").read_text().split(f"\n## {heading}\n")[1]
    return "".join(re.findall(r"```python\n(.*?)```", section.split("\n## ")[0], re.DOTALL))
