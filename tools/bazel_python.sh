#!/usr/bin/env bash
# Runs Python on these arguments under Bazel, with the kbt command and module that Bazel built.
set -euo pipefail
export PATH=$PWD/tools:$PATH PYTHONPATH=$PWD/sampler/python:$PWD/tools PYTHONDONTWRITEBYTECODE=1
exec external/python_env/python "$@"
