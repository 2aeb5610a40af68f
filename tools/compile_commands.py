"""Writes compile_commands.json, for clang-tidy and editors, from Bazel's own flags."""

import json
import subprocess
import sys
from pathlib import Path

TRIPLE = "x86_64-conda-linux-gnu"
GCC_ONLY = {"-fno-canonical-system-headers", "-Wno-maybe-uninitialized"}


def bazel(*arguments: str) -> str:
    """Returns what the command prints."""
    result = subprocess.run(["tools/bazel", *arguments], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result.stdout


def main(prefix: str) -> None:
    """`prefix` holds the compiler, whose headers clang must use."""
    toolchain = [
        f"--target={TRIPLE}",
        f"--gcc-toolchain={prefix}",
        f"--sysroot={prefix}/{TRIPLE}/sysroot",
    ]
    # The output base has every external folder; the execution root only those of the last build.
    base = bazel("info", "output_base").strip()
    bazel("build", *bazel("query", "kind(kbt_unit, //...)").split())
    entries = {}
    compiles = "mnemonic(CppCompile, //... - //examples:cuda)"  # That needs CUDA's headers.
    for action in json.loads(
        bazel("aquery", "--build_manual_tests", "--output=jsonproto", compiles)
    )["actions"]:
        flags = [
            f"{base}/{a}" if a.startswith("external/") else a
            for a in action["arguments"][1:]
            if a not in GCC_ONLY
        ]
        file = flags[flags.index("-c") + 1]
        entries[file] = {
            "directory": str(Path.cwd()),
            "file": file,
            "arguments": ["clang", *toolchain, *flags],
        }
    Path("compile_commands.json").write_text(json.dumps(list(entries.values()), indent=1))


if __name__ == "__main__":
    main(sys.argv[1])
