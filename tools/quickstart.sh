#!/usr/bin/env bash
# Sets up .venv with pip, then runs the demo or the tests. PYTHON chooses the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."
case "${1:-}" in
  demo | test | setup) ;;
  *) echo "usage: $0 demo|test|setup [arguments]" >&2; exit 2 ;;
esac

if [ ! -x .venv/bin/pip ]; then
  # The release in .python-version comes first. ONNX Runtime, which the tests need, has no build for a later one.
  for python in ${PYTHON:-python$(cat .python-version) python3 python}; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    python=
  done
  [ -n "$python" ] || { echo "aerodet needs Python 3.11 or later; name one with PYTHON=..." >&2; exit 1; }
  "$python" -m venv .venv
fi

if [ "$1" = demo ]; then package=. stamp=.venv/has-aerodet; else package='.[onnx,openvino,int8,slurm,timm,tests]' stamp=.venv/has-tests; fi
wanted=$(pwd; cat setup.py requirements/*.txt)
if [ "$wanted" != "$(cat "$stamp" 2>/dev/null)" ]; then
  .venv/bin/python -m pip install -e "$package"
  # MMEngine asks for the OpenCV build that needs libGL, which servers often lack.
  .venv/bin/python -c 'import cv2' 2>/dev/null ||
    .venv/bin/python -m pip install --force-reinstall --no-deps opencv-python-headless
  echo "$wanted" >"$stamp"
fi

export PATH="$PWD/.venv/bin:$PATH"
case "$1" in
  demo) exec aerodet demo "${@:2}" ;;
  # Most tests are too small to use a second thread, so each core takes files of its own.
  test) OMP_NUM_THREADS=1 exec python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder "${@:2}" ;;
esac
