#!/usr/bin/env bash
# On a machine with an NVIDIA GPU: the GPU tests, and then the benchmarks. It goes on after a failure.
# benchmarks/gpu.sh DATA   where DATA holds banking77/train.csv and gsm8k/train.jsonl
set -uo pipefail
data=$(realpath "${1:?Give the folder that holds banking77/train.csv and gsm8k/train.jsonl.}")
cd "$(dirname "$0")/.." || exit
status=0
nvidia-smi || exit
./run.sh test -m gpu || status=1
.venv/bin/python -m benchmarks.methods "$data" || status=1
.venv/bin/python -m benchmarks.training "$data" --padded || status=1
.venv/bin/python -m benchmarks.serving || status=1
exit $status
