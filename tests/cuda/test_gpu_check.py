"""`scripts/gpu-check`, as far as it goes without a GPU."""

import json
import subprocess
import sys
from zipfile import ZipFile

from bench.gpu import jobs, needs, run
from bench.gpu.parts import ROOT, TOTAL_SECONDS, Part, all_parts, kernel_names
from bench.gpu.report import render
from bench.gpu.run import run_parts


def test_a_rehearsal_times_every_contender_and_says_that_it_is_one(tmp_path):
    command = [sys.executable, ROOT / "scripts/gpu-check", "--rehearse", "--out", ".", "iou"]
    subprocess.run(command, cwd=tmp_path, check=True)
    report = (tmp_path / "report.md").read_text("utf-8")
    assert "No figure here is a GPU's result" in report
    assert "meets" not in report
    machine, timing = json.loads((tmp_path / "results.json").read_text())["parts"]
    assert machine["results"][0]["card"] is None
    (row,) = timing["results"]
    assert [peer["agreement"] for peer in row["peers"].values()] == [1] * 4


def test_it_goes_on_past_a_failure_a_missing_tool_and_a_hang():
    def python(code):
        return [sys.executable, "-c", code]

    planned = [
        Part("fails", python("exit(1)")),
        Part("is missing", ["no-such-tool"], needs=("numpy", "no-such-tool")),
        Part("hangs", python("import time; time.sleep(600)"), -TOTAL_SECONDS),
        Part("passes", python("print('RESULT {\"a\": 1}')"), 600),
    ]
    outcomes = list(run_parts(planned, rehearse=False))
    statuses = [outcome["status"].partition(":")[0] for outcome in outcomes]
    assert statuses == ["failed", "not started", "out of time", "passed"]
    assert outcomes[-1]["results"] == [{"a": 1}]


def test_what_is_missing_is_named_first_and_then_taken_from_wheels(tmp_path, monkeypatch, capsys):
    with ZipFile(tmp_path / "made_up-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("made_up.py", "")
        wheel.writestr("made_up-1.dist-info/METADATA", "Name: made-up\nVersion: 1\n")
        wheel.writestr("made_up-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("made_up-1.dist-info/RECORD", "")
    part = Part("machine", [sys.executable, "-c", "import made_up"], needs=("numpy", "made-up"))
    monkeypatch.setattr(run, "all_parts", lambda *_: [part])
    monkeypatch.setattr(needs, "SMALL", part.needs)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    assert run.main(["--out", str(tmp_path)]) == 1
    assert capsys.readouterr().out.startswith("Missing: made-up.")
    assert run.main(["--out", str(tmp_path), "--wheels", str(tmp_path)]) == 0
    assert needs.missing(part.needs) == ["made-up"]  # The environment is as it was.


def test_the_limits_leave_time_to_compile_within_ten_minutes():
    assert 150 + sum(part.seconds_alone for part in all_parts()) <= TOTAL_SECONDS < 10 * 60 - 15


def test_the_sanitizers_see_every_kernel(emulated):
    jobs.every_kernel(rehearse="eager")
    assert {kernel.name for kernel in emulated.record.launches} == set(kernel_names())


def test_verdicts_go_by_the_fastest_peer():
    def figures(wall):
        return {"wall": wall, "output_bytes": 6, "peak_bytes": None}

    row = {
        "row": "a made-up row",
        "ours": {"quick": figures(1), "fair": figures(2), "slow": figures(4)},
        "peers": {"best": figures(6), "worst": figures(60)},
        "copy_bandwidth": 10,
        "speedup": [2, 5],
        "bandwidth": [0.5, None],
    }
    report = render([{"part": "", "status": "", "seconds": 0, "results": [row]}], rehearse=False)
    assert "6.0x, meets the aim of 5x | 60%, meets 50%" in report
    assert "3.0x, meets 2x | 30%, **short of 50%**" in report
    assert "1.5x, **short of 2x**" in report
