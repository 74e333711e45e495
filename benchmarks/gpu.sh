#!/usr/bin/env bash
# Test Tuneproof on an NVIDIA GPU, with no network and no data. docs/reference/gpu.md explains the parts.
#
#   benchmarks/gpu.sh FOLDER [PART ...] [OPTION ...]    adds to FOLDER/report.md; --help lists the rest
#
# PYTHON  a Python that has torch. By default that of .venv, or else python3.
# WHEELS  a folder made by `python -m benchmarks.kit.wheels`, for a Python that lacks Tuneproof's other libraries.
# UNSLOTH_PYTHON  a Python that has Unsloth, for the part `peers`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

default_python=python3
if [[ -x $root/.venv/bin/python ]]; then
    default_python=$root/.venv/bin/python
fi
python=${PYTHON:-$default_python}
export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH}
export HF_HUB_OFFLINE=1
unset PYTHONDONTWRITEBYTECODE # or each job compiles transformers again

if [[ -n ${WHEELS:-} ]]; then
    # Named for the wheels, so that a later call finds them installed and compiled.
    libraries=$root/build/gpu-kit/libraries-$(cat "$WHEELS"/*.whl | cksum | cut -d ' ' -f 1)
    if [[ ! -e $libraries/installed ]]; then
        rm -rf "$libraries"
        "$python" -m pip install --quiet --no-index --no-deps --no-compile --target "$libraries" "$WHEELS"/*.whl
        touch "$libraries/installed"
    fi
    PYTHONPATH=$PYTHONPATH:$libraries
fi

exec "$python" -P -m benchmarks.kit "$@"
