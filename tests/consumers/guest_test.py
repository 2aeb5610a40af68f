"""kbt as a guest in the CMake build of an engine."""

import json
import re
import shutil

import pytest
from projects import ROOT, project, sh

# So that what this system has installed cannot stand in for what the host gives.
BARE = "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF -DCMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH=OFF"


def configure(folder, more="", environment=None):
    programs = {"MAKE_PROGRAM": "ninja", "C_COMPILER": "cc", "CXX_COMPILER": "c++"}
    found = " ".join(f"-DCMAKE_{name}=$(which {each})" for name, each in programs.items())
    found += " -DGIT_EXECUTABLE=$(which git) -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
    sh(f"cmake -B build {BARE} {found} {more}", folder, environment)


def flags_of(folder, part):
    commands = json.loads((folder / "build/compile_commands.json").read_text())
    return next(each["command"] for each in commands if part in each["file"]).split()


@pytest.fixture(scope="module")
def strict(tmp_path_factory, local_github):
    """The folder of that host, and what its build had downloaded when it had linked the core."""
    folder = project("strict", tmp_path_factory.mktemp("strict"))
    configure(folder, environment=local_github)
    sh("cmake --build build --target small in_cpp17", folder, local_github)
    built = {file.name for file in folder.glob("build/kbt/**/*") if file.suffix in (".a", ".hpp")}
    sh("cmake --build build", folder, local_github)
    return folder, built


def test_a_shared_library_in_cpp17_links_the_core_and_a_fetched_abseil(strict):
    folder, _ = strict
    assert sh("build/in_cpp17", folder) == "1"
    assert "absl" not in sh("readelf -d build/libengine.so", folder)
    assert not re.search("kbt|absl|hwy", sh("nm -D build/libengine.so", folder), re.IGNORECASE)


def test_the_core_alone_builds_no_module_and_downloads_no_json(strict):
    assert strict[1] == {"libkbt_core.a", "libkbt_c_core.a"}


def test_every_call_works_and_fails_cleanly_with_no_exceptions(strict):
    folder, _ = strict
    flags = flags_of(folder, "kbt_c_static_objects")
    assert "-fno-exceptions" in flags and "-fexceptions" not in flags
    assert sh("build/in_c", folder).endswith(" 0 failures")
    assert sh("build/in_cpp", folder) == "0"


def test_with_no_build_type_kbt_is_optimised_and_the_host_is_as_it_was(strict):
    folder, _ = strict
    assert {"-O3", "-DNDEBUG"} <= set(flags_of(folder, "upper_layers"))
    assert not {"-O3", "-DNDEBUG", "-w"} & set(flags_of(folder, "engine.cpp"))


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_the_archive_is_self_contained_though_the_host_links_with_gold(strict, linker):
    folder, _ = strict
    assert shutil.which(f"ld.{linker}"), f"install {linker}"
    shown = sh("nm --extern-only --format=just-symbols build/kbt/libkbt.a", folder)
    assert not re.search("absl|hwy", shown)
    link = f"-fuse-ld={linker} build/kbt/libkbt.a -lstdc++ -lm"
    assert sh(f"cc -Ikbt/sampler/c c_api_test.c {link} && ./a.out", folder).endswith(" 0 failures")


def test_the_example_is_under_800_kb(strict):
    folder, _ = strict
    assert sh("build/small && strip -o stripped build/small", folder) == "0"
    print(size := (folder / "stripped").stat().st_size)
    assert size < 800_000


def test_a_hosts_own_highway_and_abseil_serve_and_json_is_missed_only_when_linked(tmp_path):
    project("embedded", tmp_path)
    highway = sh("tests/toolchains/debian-source libhwy-dev 1.3.0")
    abseil = sh("tests/toolchains/debian-source libabsl-dev 20260107.0")
    lists = tmp_path / "CMakeLists.txt"
    own = f"add_subdirectory({highway} hwy EXCLUDE_FROM_ALL)\nadd_subdirectory({abseil} absl)\n"
    lists.write_text(lists.read_text().replace("add_subdirectory", own + "add_subdirectory"))
    off = " ".join(f"-DHWY_ENABLE_{part}=OFF" for part in ("TESTS", "EXAMPLES", "CONTRIB"))
    configure(tmp_path, f"{off} -DCMAKE_CXX_STANDARD=17")
    assert highway in [flag.rstrip("/") for flag in flags_of(tmp_path, "kernels")]
    assert "kbt_json" not in sh("ninja -C build -t commands small", tmp_path)
    assert "needs nlohmann_json" in sh("! ninja -C build kbt_json", tmp_path)


def test_the_library_calls_none_of_gccs_builtins():
    files = [file for file in (ROOT / "sampler").rglob("*") if file.suffix in (".h", ".cc")]
    assert [file.name for file in files if "__builtin_" in file.read_text()] == []
