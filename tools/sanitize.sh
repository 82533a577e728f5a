#!/usr/bin/env bash
# Run the tests on a build with bounds checks and AddressSanitizer. Arguments go to pytest.
# Needs Linux and gcc.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT
python3 -m venv "$venv"
CC=gcc "$venv/bin/pip" install --quiet ".[test]" \
  -C setup-args=-Dboundscheck=true -C setup-args=-Db_sanitize=address \
  -C setup-args=-Db_lundef=false -C setup-args=-Ddebug=true -C setup-args=-Doptimization=1

# Python's own allocator would hide buffer overruns. Python leaks at exit by design.
export PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)" \
  "$venv/bin/pytest" -q --capture=sys "$@"
