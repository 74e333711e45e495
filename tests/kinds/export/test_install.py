"""Installing llama.cpp, from a conda channel in a folder."""

import hashlib
import json
import subprocess
import tarfile

import pytest
import rattler

from tests.support import EN
from webui.core.problems import ProblemError
from webui.export.config import ExportSpec
from webui.system.llama_cpp_install import install


def channel_with(folder, builds):
    """Takes the script and the dependencies of each build, the preferred one last."""
    records = {}
    packages = folder / str(rattler.Subdir.current())
    packages.mkdir(parents=True)
    for number, (script, depends) in enumerate(builds):
        index = {"name": "llama.cpp", "version": "1", "build": f"{folder.name}_{number}", "build_number": number}
        index |= {"depends": depends, "subdir": packages.name}
        files = {"bin/llama-server": f"#!/bin/sh\n{script}\n", "info/files": "bin/llama-server\n"}
        archive = packages / f"llama.cpp-1-{index['build']}.tar.bz2"
        with tarfile.open(archive, "w:bz2") as tar:
            for name, text in (files | {"info/index.json": json.dumps(index)}).items():
                (folder / "file").write_text(text)
                (folder / "file").chmod(0o755)
                tar.add(folder / "file", name)
        records[archive.name] = index | {"sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
    (folder / "noarch").mkdir()
    (folder / "noarch/repodata.json").write_text(json.dumps({"packages": {}}))
    (packages / "repodata.json").write_text(json.dumps({"packages": records}))
    return folder.as_uri()


def test_the_build_suits_the_driver_and_one_that_does_not_run_replaces_nothing(tmp_path, monkeypatch):
    def installed():
        return subprocess.check_output([tmp_path / "own/bin/llama-server"], text=True).strip()

    monkeypatch.setenv("RATTLER_CACHE_DIR", str(tmp_path / "cache"))
    builds = [("echo cpu", []), ("echo cuda", ["__cuda >=12"])]
    monkeypatch.setenv("TUNEPROOF_CONDA_FORGE", channel_with(tmp_path / "good", builds))
    for driver, build in (("11.8", "cpu"), ("12.9", "cuda")):
        monkeypatch.setenv("CONDA_OVERRIDE_CUDA", driver)
        install(tmp_path / "own", upgrade=True)
        assert installed() == build

    monkeypatch.setenv("TUNEPROOF_CONDA_FORGE", channel_with(tmp_path / "bad", [("echo Error: no GLIBC; exit 1", [])]))
    with pytest.raises(ProblemError) as failed:
        install(tmp_path / "own", upgrade=True)
    assert "no GLIBC" in failed.value.problem.message(EN) and installed() == "cuda"


def test_an_export_that_lacks_llama_cpp_offers_to_install_it(manager, base, tmp_path, monkeypatch):
    monkeypatch.setenv("TUNEPROOF_LLAMA_CPP", str(tmp_path))
    with pytest.raises(ProblemError) as refused:
        manager.submit(ExportSpec(model=str(base), format="gguf", name="g"))
    assert (refused.value.problem.button(EN), refused.value.problem.action["install"]) == (
        "Install it and export",
        True,
    )
