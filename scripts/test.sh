#!/bin/sh
# Installs what the tests need into .venv and .vendor, without root, and runs them.
# Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
[ -x .venv/bin/python ] || python3 -m venv .venv
.venv/bin/python -m pip install --quiet --editable '.[test]'
.venv/bin/python scripts/fetch_vendor.py
exec .venv/bin/python -m pytest --numprocesses=logical "$@"
