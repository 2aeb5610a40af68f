"""Every route into kbt, each from a folder outside the checkout, with the system's compiler.

tools/python -m pytest tests/consumers
"""

import os
import re
import shutil
import sys

import pytest
from projects import HERE, PROGRAMS, ROOT, project, sh

RUNTIMES = {"libc", "libm", "libpthread", "librt", "libstdc++", "libgcc_s", "ld-linux-x86-64"}


@pytest.fixture(scope="module")
def current():
    """The prefix of Bazel itself, which has the current Abseil and Highway as shared libraries."""
    return sh("tools/provision environment.yml")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    built, moved = (
        tmp_path_factory.mktemp("built") / "kbt",
        tmp_path_factory.mktemp("moved") / "kbt",
    )
    sh(f'tools/install {built} -DCMAKE_PREFIX_PATH="$(tools/cmake-prefixes)"')
    return built.rename(moved)


def test_the_install_is_complete(prefix):
    assert sh(f"{prefix}/bin/kbt sample --logits 1,9 --temperature 0") == "1"
    assert "nlohmann" not in sh(f"grep -rh '#include' {prefix}/include")
    assert "JSON for Modern C++" in (prefix / "share/doc/kbt/NOTICE").read_text()
    print({name: (prefix / "lib" / name).stat().st_size for name in ("libkbt.so", "libkbt.a")})


def test_the_libraries_show_only_the_c_api_and_need_only_the_runtimes(prefix):
    headers = sh("cat include/kbt.h include/kbt_draft.h include/kbt_llama/head_calls.h", prefix)
    declared = set(re.findall(r"KBT_API [\w *]+?(kbt_\w+)\(", headers))
    released = {
        n for file in ROOT.glob("tests/release/*/symbols.txt") for n in file.read_text().split()
    }
    assert released and released <= declared
    for listing in ("-D lib/libkbt.so", "lib/libkbt.a"):
        assert (
            set(
                sh(
                    f"nm --defined-only --extern-only --format=just-symbols {listing}", prefix
                ).split()
            )
            == declared
        )
    assert not re.search("absl|hwy", sh("nm --undefined-only lib/libkbt.a", prefix))
    dynamic = sh("readelf -d lib/libkbt.so", prefix)
    assert set(re.findall(r"Shared library: \[(.+?)\.so", dynamic)) <= RUNTIMES
    assert "PATH" not in dynamic


def test_the_manuals_cc_line_after_an_install_under_the_home_folder(prefix, tmp_path):
    [line] = re.findall(r"^cc .*", (ROOT / "docs/integrating.md").read_text(), re.MULTILINE)
    (tmp_path / ".local").symlink_to(prefix)
    shutil.copy(ROOT / "examples/sample.c", tmp_path)
    assert sh(f"HOME={tmp_path}; {line}", tmp_path) == "0"


def test_pkg_config_shared_and_static(prefix, tmp_path):
    pkg_config = f"PKG_CONFIG_PATH={prefix}/lib/pkgconfig pkg-config --cflags --libs kbt"
    compile_c = f"cc -std=c99 -pedantic-errors {PROGRAMS[0]}"
    sh(
        f"{compile_c} $({pkg_config}) -lm -o shared && LD_LIBRARY_PATH={prefix}/lib ./shared",
        tmp_path,
    )
    sh(f"{compile_c} -static $({pkg_config} --static) -o static && ./static", tmp_path)


@pytest.mark.parametrize("library", ["libkbt.so", "libkbt.a"])
def test_a_host_with_its_own_abseil_and_highway(prefix, current, tmp_path, library):
    compiler = f"{current}/bin/x86_64-conda-linux-gnu-g++ -std=c++20 -I{prefix}/include -I{current}/include"
    others = f"-L{current}/lib -labsl_status -lhwy -pthread -Wl,-rpath,{current}/lib:{prefix}/lib,--allow-shlib-undefined"
    # The host's C library, which libkbt was built against, is newer than this compiler's.
    sh(
        f"{compiler} -c {HERE}/busy_host.cpp && cc busy_host.o {prefix}/lib/{library} {others} {current}/lib/libstdc++.so -lm -o host",
        tmp_path,
    )
    assert (
        sh("./host", tmp_path) == "INTERNAL: the host's own; 1 top_p must be from 0 to 1; got 2; 1"
    )


def test_the_llama_adapter_is_cpp11(prefix, tmp_path):
    llama = sh("tools/provision tools/env/llama.yml")
    sh(
        f"c++ -std=c++11 -Wall -Wextra -Werror -fsyntax-only -isystem {llama}/include -x c++ {prefix}/include/kbt_llama.h",
        tmp_path,
    )


def test_kbt_llama_is_installed_and_starts_the_server(prefix):
    server = "$(tools/provision tools/env/llama.yml)/bin/llama-server"
    assert "is sampling" in sh(f"{prefix}/bin/kbt-llama {server} --version 2>&1")


def test_find_package(prefix, tmp_path):
    sh(
        f"cmake -B build -DCMAKE_PREFIX_PATH={prefix} && cmake --build build",
        project("installed", tmp_path),
    )
    assert sh("build/in_c; build/in_cpp", tmp_path).split() == ["0", "0"]
    sh("build/with_archive && build/with_two_tokens", tmp_path)


def test_add_subdirectory_cross_compiled_with_the_current_abseil(tmp_path):
    tools = sh("tools/provision tests/toolchains/aarch64-tools.yml")
    libraries = sh("tools/provision tests/toolchains/aarch64-libs.yml --platform linux-aarch64")
    triple = "aarch64-conda-linux-gnu"
    (tmp_path / "aarch64.cmake").write_text(f"""
        set(CMAKE_SYSTEM_NAME Linux)
        set(CMAKE_SYSTEM_PROCESSOR aarch64)
        set(CMAKE_C_COMPILER {tools}/bin/{triple}-gcc)
        set(CMAKE_CXX_COMPILER {tools}/bin/{triple}-g++)
        set(CMAKE_EXE_LINKER_FLAGS_INIT "-pthread -Wl,-rpath,{libraries}/lib")
    """)
    json_headers = sh("tools/cmake-prefixes").split(";")[1]
    configure = (
        f"cmake -B build --toolchain aarch64.cmake '-DCMAKE_PREFIX_PATH={libraries};{json_headers}'"
    )
    # A host's fast math must not reach kbt's own code.
    sh(
        f"{configure} -DCMAKE_CXX_FLAGS=-ffast-math && cmake --build build",
        project("embedded", tmp_path),
    )
    qemu = f"{tools}/bin/qemu-execve-aarch64 -L {tools}/{triple}/sysroot"
    assert sh(f"{qemu} build/in_c", tmp_path).endswith("on NEON: 0 failures")
    assert sh(f"{qemu} build/in_cpp", tmp_path) == "0"


def test_each_file_compiles_alone_and_a_debug_build_keeps_its_invariants(tmp_path):
    """The other builds join a folder's files, which would hide a missing include."""
    options = (
        '-DCMAKE_PREFIX_PATH="$(tools/cmake-prefixes)" -DKBT_UNITY=OFF'
        " -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0"
    )
    sh(f"cmake -B {tmp_path} {options} && cmake --build {tmp_path} -j {os.cpu_count()}")
    sh(
        f"cc -I{ROOT}/sampler/c {PROGRAMS[0]} -L. -lkbt -lm -o in_c && LD_LIBRARY_PATH=. ./in_c",
        tmp_path,
    )
    assert sh("./kbt sample --logits 1,9,2 --top-k 2 --top-p 0.5", tmp_path) == "1"


def test_the_core_builds_with_no_json_and_no_other_module(tmp_path):
    modules = ("DIALECTS", "BOLTZMANN", "PROVENANCE", "HEAD", "DRAFT", "SHARDS")
    off = " ".join(f"-DKBT_{name}=OFF" for name in modules)
    sh(f'tools/install {tmp_path}/kbt -DCMAKE_PREFIX_PATH="$(tools/cmake-prefixes)" {off}')
    assert {file.name for file in tmp_path.glob("kbt/lib/*.a")} == {"libkbt_core.a", "libkbt.a"}
    assert "nlohmann" not in sh("nm kbt/lib/*.a", tmp_path)
    assert (
        sh(f"cc -Ikbt/include {PROGRAMS[1]} kbt/lib/libkbt.a -lstdc++ -lm && ./a.out", tmp_path)
        == "0"
    )
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.24)
        project(consumer CXX)
        find_package(kbt REQUIRED)
        add_executable(in_cpp {PROGRAMS[2]})
        target_link_libraries(in_cpp PRIVATE kbt::core)
    """)
    sh("cmake -B build -DCMAKE_PREFIX_PATH=$PWD/kbt && cmake --build build", tmp_path)
    assert sh("build/in_cpp", tmp_path) == "0"


def test_a_bazel_workspace(tmp_path):
    project("bazel", tmp_path)
    sh("mv WORKSPACE.txt WORKSPACE; mv BUILD.txt BUILD; echo kbt > .bazelignore", tmp_path)
    # The sandbox has a /tmp of its own, which would hide a checkout that lies there.
    flags = "--dynamic_mode=off --linkopt=-pthread --sandbox_add_mount_pair=/tmp"
    bazel = f"kbt/tools/bazel --batch --output_base={tmp_path}.out"
    assert sh(f"{bazel} run {flags} //:in_cpp", tmp_path) == "0"


def test_pip_builds_from_git_with_no_head_and_installs_in_a_clean_venv(tmp_path):
    """packages_test.py has the wheels with every module."""
    wheel = f"wheel --no-deps -C cmake.define.KBT_HEAD=OFF git+file://{ROOT}"
    sh(f"{sys.executable} -m venv venv && venv/bin/pip {wheel}", tmp_path)
    sh("venv/bin/pip install kbt-*.whl", tmp_path)
    assert sh("venv/bin/kbt sample --logits 1,9 --temperature 0", tmp_path) == "1"
    server = sh("tools/provision tools/env/llama.yml") + "/bin/llama-server"
    assert "is sampling" in sh(f"venv/bin/kbt-llama {server} --version 2>&1", tmp_path)
    refusal = sh(f"! venv/bin/kbt-llama --head {server} --version 2>&1", tmp_path)
    assert "KBT_HEAD off" in refusal
    check = "import kbt, pathlib; print(hasattr(kbt, 'Head'), kbt.Sampler(top_k=1).sample([1, 9]), pathlib.Path(kbt.__file__).with_name('_core.pyi').exists())"
    assert sh(f'venv/bin/python -c "{check}"', tmp_path) == "False 1 True"


def test_the_manual_quotes_these_projects():
    sources = "".join(file.read_text() for file in [*PROGRAMS, *HERE.glob("*/*.txt")])
    examples = re.findall(
        r"```(?:c|cmake|starlark)\n(.*?)```", (ROOT / "docs/integrating.md").read_text(), re.DOTALL
    )
    assert len(examples) >= 4
    for example in examples:
        assert example in sources
