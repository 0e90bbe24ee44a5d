#!/usr/bin/env bash
# Install the wheel outside the checkout, check that it has every file, and let mypy check a user's script against it.
# $1 is the environment's bin.
set -euo pipefail
bin="$(cd "$1" && pwd)"
root="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

# Built from a copy, since setuptools packs whatever an earlier build left in build/.
mkdir "$work/source"
cp -r "$root"/{pyproject.toml,README.md,LICENSE,aortaseg_metrics,callbacks} "$work/source"
"$bin/python" -m pip install --quiet --no-deps --no-compile --target "$work/site" "$work/source"
diff --recursive --brief --exclude __pycache__ "$root/aortaseg_metrics" "$work/site/aortaseg_metrics"
diff --recursive --brief --exclude __pycache__ "$root/callbacks" "$work/site/aortaseg_callbacks"
cp "$root/scripts/typed_user.py" "$work"
cd "$work"
PYTHONPATH="$work/site" "$bin/mypy" --strict --cache-dir "$root/.mypy_cache/wheel" typed_user.py
