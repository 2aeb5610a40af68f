#!/usr/bin/env bash
# Runs pytest on the given files, with the kbt that Bazel built on PATH.
set -euo pipefail
PATH=$PWD/tools:$PATH exec external/python_env/python -m pytest -q -s -p no:cacheprovider "$@"
