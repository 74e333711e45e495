#!/usr/bin/env bash
# ./run.sh            set up, then start the UI on 127.0.0.1
# ./run.sh test ...   set up, then run the tests (more arguments go to pytest)
# ./run.sh install vllm|llama.cpp|onnx|quantise|gptq|vision|tasks|documents|math|fla   add an optional engine
# ./run.sh ...        set up, then run `tuneproof ...`
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=$root/.venv
torch_version=2.13.0

say() { echo "$*" >&2; }
pip_install() { "$venv/bin/python" -m pip install --disable-pip-version-check "$@" >&2; }
pip_uninstall() { "$venv/bin/python" -m pip uninstall --disable-pip-version-check --yes "$@" >&2; }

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

# Prints each card's compute capability without its dot (89 for 8.9), the oldest first.
capabilities() { nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d . | sort -n || true; }
has_blackwell() { [ "$(capabilities | tail -n 1)" -ge 100 ] 2>/dev/null; }

# torch 2.13 has these builds for NVIDIA cards on Linux:
#   pypi    CUDA 13, so a driver from 580 on     Turing to Blackwell
#   cu129   CUDA 12                              Turing to Blackwell. Later releases of torch have no such build.
#   cu126   CUDA 12                              Maxwell to Hopper
torch_build() {
  [ "$(uname -s)" = Linux ] || { echo pypi; return; }
  if ! nvidia-smi -L >/dev/null 2>&1; then echo cpu; return; fi
  local driver oldest
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader | sed -n '1s/\..*//p')
  oldest=$(capabilities | sed -n 1p)
  if [ "${driver:-0}" -ge 580 ] 2>/dev/null && [ "${oldest:-75}" -ge 75 ] 2>/dev/null; then
    echo pypi
  elif has_blackwell; then
    echo cu129
  else
    echo cu126
  fi
}

# Prints such as 2.13.0+cu126, or nothing if torch is not installed. PyPI's build has no part after a plus.
installed_torch() { "$venv/bin/python" -c 'from importlib.metadata import version; print(version("torch"))' 2>/dev/null || true; }

# Takes a build and pip's arguments.
from_pytorch_index() { pip_install --retries 1 --timeout 20 --index-url "https://download.pytorch.org/whl/$1" "${@:2}"; }

install_torch() {
  local build=${TUNEPROOF_TORCH:-$(torch_build)}
  local exact=torch==$torch_version+$build
  say "Installing torch $torch_version ($build build)."
  # pip's usual index, which may be a mirror, is asked first, and always serves what torch needs.
  if [ "$build" != pypi ] && ! pip_install --no-deps "$exact" 2>/dev/null && ! from_pytorch_index "$build" --no-deps "$exact"; then
    if [ "$build" != cpu ]; then
      say "$exact could not be downloaded, and PyPI's build needs an NVIDIA driver from 580 on and a card from Turing on."
      say "Update the driver, or set PIP_EXTRA_INDEX_URL to a mirror of https://download.pytorch.org/whl/$build."
      say "To go on without the GPU, set TUNEPROOF_TORCH=cpu and CUDA_VISIBLE_DEVICES=''."
      return 1
    fi
    say "That build is out of reach, so torch comes from the usual index."
  fi
  pip_install "torch==$torch_version"
}

ensure_torch() {
  if [[ $(installed_torch) == *+cu126 && -z ${TUNEPROOF_TORCH:-} ]] && has_blackwell; then
    say "The installed torch has no kernels for this card, so it is replaced."
    pip_uninstall torch torchvision
  fi
  [ -n "$(installed_torch)" ] || install_torch
}

# Installs nothing while the stamp matches the files that list the dependencies.
set_up() {
  local stamp=$venv/.installed$1 wanted
  wanted="$root $(cat "$root/requirements.txt" "$root/pyproject.toml" | cksum)"
  [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
  [ -x "$venv/bin/pip" ] || make_venv
  ensure_torch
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

# Takes a module to import beside those that every job needs. transformers imports optional packages wherever it finds
# them, so one that is broken keeps any model from loading.
still_works() {
  "$venv/bin/python" -P -c "import $1, peft, transformers.models.llama.modeling_llama, webui.ui.server" >&2
}

# Takes a module and the command that installs it. Unless both succeed, the environment is put back as it was.
install_or_undo() (
  module=$1
  shift
  current=$(cd "$venv" && pwd -P)
  before=$current-before-install
  rm -rf "$before"
  # Hard links take no time or room. pip replaces a file and never writes into one, so the copy stays as it is.
  cp -al "$current" "$before" 2>/dev/null || { rm -rf "$before" && cp -a "$current" "$before"; } || exit 1
  trap 'rm -rf "$current" && mv "$before" "$current" && say "The install failed, and was undone. Nothing has changed."' EXIT
  trap 'exit 1' INT TERM HUP
  "$@" && still_works "$module" || exit 1
  trap - EXIT
  rm -rf "$before"
)

# The pin keeps pip from replacing the build of torch that suits this machine.
extra_packages() { pip_install --editable "${root}[$1]" "torch==$(installed_torch)"; }

# torchvision loads only beside the build of torch that it was compiled for.
vision_packages() {
  local torch
  torch=$(installed_torch)
  if [[ $torch == *+* ]]; then
    from_pytorch_index "${torch#*+}" torchvision "torch==$torch" && return
    say "The torchvision for torch $torch is out of reach, so the usual index is tried. If it has none that fits,"
    say "set PIP_EXTRA_INDEX_URL to a mirror of https://download.pytorch.org/whl/${torch#*+}."
  fi
  pip_install torchvision "torch==$torch"
}

install_vision() {
  # pip would take one of another build for the right one, and leave it.
  "$venv/bin/python" -P -c 'import torchvision' 2>/dev/null || pip_uninstall --quiet --quiet torchvision
  install_or_undo torchvision vision_packages
}

# transformers takes these kernels wherever they are installed, so they stay only if they work on this card.
fla_packages() { extra_packages fla && "$venv/bin/python" -P -m webui.forward.recurrent_trial >&2; }

has_compiler() {
  "$venv/bin/python" -c 'import os, shutil, sys, sysconfig
compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
sys.exit(not (compiler and os.path.exists(sysconfig.get_path("include") + "/Python.h")))'
}

# Triton builds each kernel's launcher as it first runs, with a C compiler and Python's headers.
ensure_compiler() {
  has_compiler && return
  local packages=(gcc libc6-dev "python$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')-dev")
  if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}"; } >&2 || true
    has_compiler && return
  fi
  say "vLLM and the faster GPU kernels need a C compiler and Python's headers. Tuneproof works without them, more slowly."
  say "On Debian and Ubuntu, run: sudo apt-get install ${packages[*]}"
  return 1
}

install() {
  case $1 in
    vllm) ensure_compiler && install_apart vllm vllm_packages ;;
    llama.cpp) "$venv/bin/python" -P -m webui.system.llama_cpp_install ;;
    onnx) install_or_undo onnxruntime extra_packages onnx ;;
    gptq) install_or_undo gptqmodel extra_packages gptq ;;
    vision) install_vision ;;
    tasks) install_or_undo lm_eval extra_packages tasks ;;
    documents) install_or_undo markitdown extra_packages documents ;;
    math) install_or_undo math_verify extra_packages math ;;
    fla) ensure_compiler && install_or_undo fla.ops fla_packages ;;
    quantise)
      install_or_undo compressed_tensors extra_packages quantise
      install_apart llmcompressor llmcompressor_packages
      ;;
    *) say "Choose vllm, llama.cpp, onnx, quantise, gptq, vision, tasks, documents, math or fla." && return 2 ;;
  esac
}

# Takes an extra. It is tried once, as soon as it has a compiler. Later tries are the user's: ./run.sh install NAME
try_once() {
  [ ! -e "$venv/.tried-$1" ] && ensure_compiler || return 0
  install "$1" || true
  touch "$venv/.tried-$1"
}

# Each where the cards and the driver can run it.
set_up_gpu_extras() {
  [ "$(uname -s)" = Linux ] || return 0
  [ ! -e "$venv/.tried-vllm" ] || [ ! -e "$venv/.tried-fla" ] || return 0
  if [ -z "${TUNEPROOF_VLLM:-}" ] && [ "$(torch_build)" = pypi ]; then try_once vllm; fi
  if [ "$(capabilities | sed -n 1p)" -ge 80 ] 2>/dev/null; then try_once fla; fi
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
set_up_gpu_extras
exec "$venv/bin/tuneproof" "${@:-ui}"
