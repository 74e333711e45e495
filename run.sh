#!/usr/bin/env bash
# ./run.sh            set up, then start the UI on 127.0.0.1
# ./run.sh test ...   set up, then run the tests (more arguments go to pytest)
# ./run.sh install vllm|onnx|quantise|gptq|vision   add an optional engine
# ./run.sh ...        set up, then run `tuneproof ...`
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=$root/.venv
torch_version=2.13.0

say() { echo "$*" >&2; }
pip_install() { "$venv/bin/python" -m pip install --disable-pip-version-check "$@" >&2; }

make_venv() {
  local python
  for python in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      "$python" -m venv "$venv" && return
      say "$python could not make $venv. On Debian and Ubuntu, install python3-venv."
      exit 1
    fi
  done
  say "Tuneproof needs Python 3.11 or newer. Install it, or set PYTHON to its path."
  exit 1
}

# PyPI's Linux build needs a driver for CUDA 13 and a card of compute capability 7.5 or more.
torch_build() {
  [ "$(uname -s)" = Linux ] || { echo pypi; return; }
  local driver capability
  if ! nvidia-smi -L >/dev/null 2>&1; then echo cpu; return; fi
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader | sed -n '1s/\..*//p')
  capability=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d . | sort -n | sed -n 1p) || true
  if [ "${driver:-0}" -ge 580 ] 2>/dev/null && [ "${capability:-75}" -ge 75 ] 2>/dev/null; then echo pypi; else echo cu126; fi
}

install_torch() {
  local build=${TUNEPROOF_TORCH:-$(torch_build)}
  say "Installing torch $torch_version ($build build)."
  # pip's usual index may have the build already.
  if [ "$build" != pypi ] && ! pip_install --no-deps "torch==$torch_version+$build" 2>/dev/null; then
    # Only torch comes from its makers' index. What it needs comes from pip's usual one, which may be a mirror.
    pip_install --no-deps --retries 1 --timeout 20 --index-url "https://download.pytorch.org/whl/$build" \
      "torch==$torch_version" || say "That build is out of reach, so torch comes from the usual index."
  fi
  pip_install "torch==$torch_version"
}

# Installs nothing while the stamp matches the files that list the dependencies.
set_up() {
  local stamp=$venv/.installed$1 wanted
  wanted="$root $(cat "$root/requirements.txt" "$root/pyproject.toml" | cksum)"
  [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
  [ -x "$venv/bin/pip" ] || make_venv
  "$venv/bin/python" -m pip show --quiet torch 2>/dev/null || install_torch
  pip_install --editable "$root$1"
  echo "$wanted" | tee "$stamp" >"$venv/.installed"
}

# These pin their own torch or transformers, so each gets an environment beside ours, where Tuneproof finds it.
install_apart() {
  local name=$1 venv=$venv-$1
  shift
  say "Installing $name into $venv."
  if (make_venv && "$@"); then return; fi
  rm -rf "$venv"
  say "$name could not be installed. The rest of Tuneproof works without it."
  return 1
}

vllm_packages() { pip_install "$(sed -n 's/^vllm = \["\([^"]*\)".*/\1/p' "$root/pyproject.toml")"; }
llmcompressor_packages() { install_torch && pip_install llmcompressor==0.15.0; }

install() {
  case $1 in
    vllm) install_apart vllm vllm_packages ;;
    onnx | gptq) pip_install --editable "${root}[$1]" ;;
    vision) pip_install torchvision "torch==$torch_version" ;;
    quantise) pip_install --editable "${root}[quantise]" && install_apart llmcompressor llmcompressor_packages ;;
    *) say "Choose vllm, onnx, quantise, gptq or vision." && return 2 ;;
  esac
}

# Once, on a card and a driver that its official build runs on. Later tries are the user's: ./run.sh install vllm
set_up_vllm() {
  [ -z "${TUNEPROOF_VLLM:-}" ] && [ ! -e "$venv/.tried-vllm" ] || return 0
  if [ "$(uname -s)" = Linux ] && [ "$(torch_build)" = pypi ]; then
    install vllm || true
    touch "$venv/.tried-vllm"
  fi
}

set_up_browser() {
  [ -z "${TUNEPROOF_CHROMIUM:-}" ] || return 0
  for browser in chromium chromium-browser google-chrome; do
    if command -v "$browser" >/dev/null; then return; fi
  done
  if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null && grep -q '^ID=debian' /etc/os-release; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium
  else
    "$venv/bin/playwright" install chromium
  fi >&2
}

if [ "${1:-}" = test ]; then
  shift
  set_up '[dev]'
  set_up_browser || say "Chromium could not be installed, so the browser tests can't run."
  cd "$root"
  exec "$venv/bin/python" -m pytest "$@"
fi
set_up ''
if [ "${1:-}" = install ]; then
  install "${2:-}"
  exit
fi
set_up_vllm
exec "$venv/bin/tuneproof" "${@:-ui}"
