"""The wheels, the sdist and the git URL, each in a clean environment with no conda on the PATH.

The last two fetch their dependencies, and git is told to find those in local copies.
"""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]


def output(*command, **more):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **more)
    assert result.returncode == 0, f"{command}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    return result.stdout.strip()


def provision(name, *more):
    return Path(output(ROOT / "tools/provision", ROOT / f"tools/env/{name}.yml", *more))


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    output(ROOT / "tools/wheels", folder)
    return folder


def install_and_try(python, folder, *source, path="", environment=None):
    """`path` follows the venv's own programs."""
    output(python, "-m", "venv", folder / "venv")
    clean = os.environ | (environment or {}) | {"KBT_CACHE": str(folder / "no-cache")}
    clean["PATH"] = f"{folder}/venv/bin{path}"
    assert not any(shutil.which(n, path=clean["PATH"]) for n in ("conda", "mamba", "micromamba"))
    output("pip", "install", "--no-cache-dir", *source, env=clean, cwd=folder)
    shell = clean | {"PATH": f"{folder}/venv/bin:/usr/bin:/bin"}
    assert output("kbt", "sample", "--logits", "1,9", "--temperature", 0, env=clean) == "1"
    for program in ROOT.glob("tests/release/*/program.py"):
        output("python", program, env=clean, cwd=folder)
    assert output("kbt-llama", "--version", env=shell).startswith("kbt-llama 0.")
    server = provision("llama") / "bin/llama-server"
    assert "is sampling" in output("sh", "-c", f"kbt-llama {server} --version 2>&1", env=shell)
    assert "--try" in output("python", "-m", "kbt.study", "--help", env=clean)
    files = output("pip", "show", "--files", "kbt", env=clean)
    assert "kbt/_core.pyi" in files and "absl" not in files


def test_three_wheels_need_nothing_but_glibc(dist):
    wheels = sorted(dist.glob("*.whl"))
    assert [wheel.name.split("-")[3] for wheel in wheels] == ["cp310", "cp311", "abi3"]
    for wheel in wheels:
        report = output(provision("wheels") / "bin/auditwheel", "show", wheel)
        assert int(re.search(r'tag:\s+"manylinux_2_(\d+)_x86_64"', report)[1]) <= 28
        assert not any(".libs/" in name for name in zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize("version", PYTHONS)
def test_a_wheel_installs_with_no_compiler(dist, tmp_path, version):
    python = provision("pip", f"python={version}") / "bin/python"
    tag = "cp" + min(version, "3.12").replace(".", "")
    [wheel] = dist.glob(f"*-{tag}-*.whl")
    install_and_try(python, tmp_path, "--only-binary", ":all:", wheel)


@pytest.mark.parametrize("route", ["sdist", "git"])
def test_a_build_from_source_fetches_what_it_needs(request, local_github, tmp_path, route):
    if route == "git":
        source = f"git+file://{ROOT}"
    else:
        [source] = request.getfixturevalue("dist").glob("*.tar.gz")
    tools = tmp_path / "tools"  # The system's programs, less any conda among them.
    tools.mkdir()
    for program in Path("/usr/bin").iterdir():
        if not re.search("conda|mamba", program.name):
            (tools / program.name).symlink_to(program)
    install_and_try(sys.executable, tmp_path, source, path=f":{tools}", environment=local_github)
