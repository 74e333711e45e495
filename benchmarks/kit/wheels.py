"""Download the libraries that the kit needs, for a machine that has torch, numpy, pillow and scikit-learn.

They are the dependencies of requirements.txt, in the versions that are installed here, less those the kit never uses.
flash-linear-attention comes too, and Liger for TRL. Their Triton is the one that came with the machine's torch.
"""

import argparse
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_MAX_BYTES = 50e6
_REQUIREMENTS = Path(__file__).parents[2] / "requirements.txt"
_ON_THE_MACHINE = {"torch", "numpy", "pillow", "scikit-learn"}
# The page, downloads, TRL's trainers, Parquet and Excel files, GGUF exports, and evaluation's scores.
_NEVER_USED = {"gradio", "hf-xet", "datasets", "pandas", "pyarrow", "openpyxl", "xlrd", "gguf", "sacrebleu"}
_NEVER_USED |= {"py-rattler", "sentencepiece", "protobuf"}  # installing llama.cpp, and old tokenizers
_OLDEST_GLIBC = 17
_NEWEST_GLIBC = 31  # Ubuntu 20.04's


def pinned_libraries() -> list[str]:
    """Returns each library that must travel, as NAME==VERSION."""
    lines = [line.partition("#")[0] for line in _REQUIREMENTS.read_text().splitlines()]
    pending = [line for line in lines if line.strip()]
    versions = {}
    while pending:
        requirement = Requirement(pending.pop())
        name = canonicalize_name(requirement.name)
        applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
        if not applies or name in versions or name in _ON_THE_MACHINE or name in _NEVER_USED:
            continue
        installed = distribution(name)
        versions[name] = installed.version
        pending += installed.requires or []
    return [f"{name}=={version}" for name, version in sorted(versions.items())]


def kernel_libraries() -> list[str]:
    extras = tomllib.loads(_REQUIREMENTS.with_name("pyproject.toml").read_text())["project"]["optional-dependencies"]
    return [*extras["fla"], "einops", "liger-kernel"]


def keep_one_cuda_build(wheel: Path, cuda: str) -> None:
    """bitsandbytes' wheel has a library for every version of CUDA, ROCm and XPU, which makes it 50 MB by itself."""
    prefix = "bitsandbytes/libbitsandbytes_"
    cuda_library = f"{prefix}cuda{cuda.replace('.', '')}.so"
    draft = wheel.with_suffix(".draft")
    with zipfile.ZipFile(wheel) as whole:
        libraries = {name for name in whole.namelist() if name.startswith(prefix)}
        if cuda_library not in libraries:
            raise SystemExit(f"{wheel.name} has no build for CUDA {cuda}. It has {', '.join(sorted(libraries))}.")
        dropped = libraries - {cuda_library, f"{prefix}cpu.so"}
        with zipfile.ZipFile(draft, "w") as trimmed:
            for entry in whole.infolist():
                if entry.filename not in dropped:
                    trimmed.writestr(entry, whole.read(entry))
    draft.replace(wheel)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.kit.wheels", description=__doc__)
    parser.add_argument("folder", type=Path, help="A new or empty folder.")
    parser.add_argument("--python", required=True, help="The machine's Python, such as 3.12.")
    parser.add_argument("--cuda", required=True, help="What torch.version.cuda says there, such as 13.0.")
    arguments = parser.parse_args()
    folder = arguments.folder
    if any(folder.glob("*")):
        parser.error(f"{folder} is not empty, and two versions of one library would not install.")

    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    command += ["--dest", str(folder), "--python-version", arguments.python, "--platform", "manylinux2014_x86_64"]
    for glibc in range(_OLDEST_GLIBC, _NEWEST_GLIBC + 1):  # pip takes only the versions that are named
        command += ["--platform", f"manylinux_2_{glibc}_x86_64"]
    subprocess.run([*command, *pinned_libraries(), *kernel_libraries()], check=True)
    keep_one_cuda_build(next(folder.glob("bitsandbytes-*.whl")), arguments.cuda)

    sizes = [wheel.stat().st_size for wheel in folder.glob("*.whl")]
    print(f"{len(sizes)} wheels, {sum(sizes) / 1e6:.1f} MB")
    if sum(sizes) > _MAX_BYTES:
        raise SystemExit(f"That is over the limit of {_MAX_BYTES / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
