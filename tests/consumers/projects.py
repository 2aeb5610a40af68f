"""Projects that use kbt, and a shell to build them in."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HERE = Path(__file__).parent
PROGRAMS = [
    ROOT / "tests/c/c_api_test.c",
    ROOT / "examples/sample.c",
    ROOT / "examples/sample.cc",
]


def sh(command, folder=ROOT, more=None):
    environment = os.environ | {
        "PATH": f"{os.environ['PATH']}:{Path(sys.executable).parent}"
    }  # For cmake and ninja.
    environment["CMAKE_GENERATOR"] = "Ninja"
    environment |= more or {}
    result = subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, f"{command}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    return result.stdout.strip()


def project(name, folder):
    shutil.copytree(HERE / name, folder, dirs_exist_ok=True)
    for file in PROGRAMS:
        shutil.copy(file, folder)
    (folder / "kbt").symlink_to(ROOT)
    return folder
