#!/usr/bin/env bash
# Runs a Python command under Bazel, with the kbt command and module that Bazel built.
set -euo pipefail
export PATH=$PWD/tools:$PATH PYTHONPATH=$PWD/sampler/python:$PWD/tools:$PWD/tools/servers
export PYTHONDONTWRITEBYTECODE=1
exec "$@"
