"""`gpubox info` says that CUDA runs only once it has seen it give the right answer."""

import re

import pytest

from gpubox.cli import main


def verdict(capsys, name="cuda"):
    assert main(["info"]) == 0
    return re.search(rf"^  {name} +(.*)", capsys.readouterr().out, re.MULTILINE)[1]


@pytest.mark.usefixtures("cupy")
def test_sound_kernels_run(capsys):
    assert verdict(capsys) == "runs"


def test_kernels_that_do_not_compile(emulated, monkeypatch, capsys):
    def refuse(*_):
        raise OSError("libnvrtc.so.13: cannot open shared object file")

    monkeypatch.setattr(emulated, "RawKernel", refuse)
    assert verdict(capsys).startswith("does not run: OSError: libnvrtc")


def test_a_missing_nvrtc_is_named_with_its_remedy(emulated, monkeypatch, capsys):
    def refuse():
        raise RuntimeError('Failure finding "libnvrtc.so.13"')

    assert verdict(capsys, "NVRTC") == "13.0"
    monkeypatch.setattr(emulated.cuda.nvrtc, "getVersion", refuse)
    assert re.match(r"missing.*torch\.version\.cuda.*libnvrtc", verdict(capsys, "NVRTC"))


def test_kernels_that_are_wrong(emulated, monkeypatch, capsys):
    sound = emulated.RawKernel
    wrong = lambda code, *rest: sound(code.replace("ratio * positives", "positives"), *rest)  # noqa: E731
    monkeypatch.setattr(emulated, "RawKernel", wrong)
    assert "results differ" in verdict(capsys)
