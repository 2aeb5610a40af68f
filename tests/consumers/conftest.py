import re
import shutil

import pytest
from projects import ROOT, sh


@pytest.fixture(scope="session")
def local_github(tmp_path_factory):
    """The environment that makes git look here. Each copy is a near release, under the pinned tag."""
    root = tmp_path_factory.mktemp("github")
    headers = sh("tools/provision tools/env/sources.yml") + "/include"
    debian = "tests/toolchains/debian-source"
    copies = {
        "abseil/abseil-cpp": (sh(f"{debian} libabsl-dev 20260107.0"), "."),
        "chokkan/liblbfgs": (sh(f"{debian} liblbfgs-dev"), "."),
        "libeigen/eigen": (f"{headers}/eigen3/Eigen", "Eigen"),
        "google/highway": (sh(f"{debian} libhwy-dev 1.3.0"), "."),
        "nlohmann/json": (f"{headers}/nlohmann", "include/nlohmann"),
        "CLIUtils/CLI11": (f"{headers}/CLI", "include/CLI"),
    }
    pins = (ROOT / "cmake/dependencies.cmake").read_text()
    for name, (source, place) in copies.items():
        shutil.copytree(source, root / name / place)
        tag = re.search(rf"{name} (?:GIT_TAG )?([\w.]+)", pins)[1]
        commit = f"git -c user.name=kbt -c user.email= commit -m {tag}"
        sh(f"git init && git add --force . && {commit} && git tag {tag}", root / name)
    return {
        "GIT_CONFIG_COUNT": "2",
        "GIT_CONFIG_KEY_0": f"url.{root.as_uri()}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://github.com/",
        "GIT_CONFIG_KEY_1": f"url.{root.as_uri()}/.insteadOf",
        "GIT_CONFIG_VALUE_1": "https://gitlab.com/",
    }
