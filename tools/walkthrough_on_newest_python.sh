#!/usr/bin/env bash
# Install the package on the newest Python, from conda-forge, and run the walkthrough there. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

version=3.15
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

micromamba create --yes --quiet --prefix "$folder/python" --channel conda-forge "python=$version" pip
export PATH="$folder/python/bin:$PATH"
python -m pip install --quiet --disable-pip-version-check --root-user-action ignore .
python tools/walkthrough.py
