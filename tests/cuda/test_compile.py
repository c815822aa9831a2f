"""What NVRTC makes of the very sources and options that the launch code uses."""

import re
from functools import cache
from pathlib import Path

import pytest

from gpubox._arrays import dtype_named

from . import cases, matching_cases
from .emulator import emulated_gpu

pytest.importorskip("cuda.bindings")
from .nvrtc import compile_for

FILES = sorted((Path(__file__).parents[2] / "kernels").rglob("*.cu"))
OTHER_ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_100", "sm_120"]

each_file = pytest.mark.parametrize("file", [path.name for path in FILES])


@pytest.fixture(scope="module")
def variants():
    """For each file, `(source, options)` of every way in which it is compiled, the usual first."""
    with emulated_gpu() as cupy:
        cases.collisions("cuda")
        cases.dense_nms("cuda")
        cases.arithmetic("cuda")
        for arguments in cases.LOSS_VARIANTS:
            cases.losses("cuda", *arguments)
        for case in matching_cases.ALL:
            case("cuda")
        for name in cases.RULES:
            cases.point_rule("cuda", name)
        for dtype in "float16", "bfloat16":
            matching_cases.contested_queries("cuda", 2, 12, dtype_named(dtype), from_logits=True)
            cases.tied_mining("cuda", (1, 9), dtype_named(dtype))
        for dtype in "f4", "f8":
            cases.tied_detection("cuda", dtype, top_k=1)
            for kind in "iou", "giou", "diou", "ciou", "iof":
                cases.overlaps("cuda", kind, dtype)
            for label_dtype in "i4", "i8", "bool":
                cases.tied_mining("cuda", (1, 9), dtype, label_dtype)
        used = dict.fromkeys((kernel.code, kernel.options) for kernel in cupy.record.launches)
    return {
        path.name: [each for each in used if path.read_text().partition("\n")[0] in each[0]]
        for path in FILES
    }


@cache
def for_hopper(source, options):
    return compile_for("sm_90", source, [*options, "--ptxas-options=-v"])


@each_file
@pytest.mark.parametrize("architecture", OTHER_ARCHITECTURES)
def test_compiles_without_a_warning(variants, file, architecture):
    assert compile_for(architecture, *variants[file][0]).log == ""


@each_file
def test_no_spills_and_no_local_memory(variants, file):
    assert variants[file]
    for source, options in variants[file]:
        log, ptx = for_hopper(source, options)
        sizes = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", log)
        assert set(sizes) == {"0"}, log
        assert ".local" not in ptx
        assert "warning" not in log


@pytest.mark.parametrize(
    ("file", "stores_too"),
    [
        ("iou.cu", True),
        ("claim.cu", False),
        ("targets.cu", True),
        ("nms.cu", False),
        ("walk.cu", True),
        ("map.cu", True),
    ],
)
def test_boxes_and_offsets_move_16_bytes_at_a_time(variants, file, stores_too):
    wide = r"\.global(\.nc)?\.(v4\.[bf]32|v2\.[bf]64)"
    for variant in variants[file]:
        ptx = for_hopper(*variant).ptx
        assert re.search("ld" + wide, ptx)
        assert bool(re.search("st" + wide, ptx)) == stores_too
        if file in ("iou.cu", "nms.cu"):  # The others read single numbers too.
            assert not re.search(r"ld\.global(\.nc)?\.(v2\.f32|f32|f64)", ptx)


# An operation without a rounding mode is one that the assembler may still fuse.
FUSED_OR_FUSABLE = r"\b(fma|mad)\.\S*f(32|64)|\b(mul|add|sub)(\.ftz)?\.f(32|64)"
# These are built on fused operations by design, and no IoU goes through them.
MATH_LIBRARY = r"(::|\b(?=\w+f\())(log|exp|atan2)f?\((\w+, )?"


@each_file
def test_no_fused_multiply_add_and_no_approximate_division(variants, file):
    for source, options in variants[file]:
        if "--fmad=false" not in options:
            continue
        if re.search(FUSED_OR_FUSABLE, ptx := for_hopper(source, options).ptx):
            ptx = for_hopper(re.sub(MATH_LIBRARY, "(", source), options).ptx
        assert not re.search(FUSED_OR_FUSABLE, ptx)
        assert not re.search(r"\b(div|rcp|sqrt)\.(approx|full)", ptx)


def test_fusing_would_be_noticed(variants):
    source, options = variants["iou.cu"][0]
    fusing = tuple(option for option in options if "fmad" not in option)
    assert re.search(FUSED_OR_FUSABLE, for_hopper(source, fusing).ptx)


def straight_runs(variant):
    """The PTX between one label or branch and the next."""
    return re.split(r"\$L__\w+", for_hopper(*variant).ptx)


def test_the_solver_compares_no_doubles(variants):
    ptx = for_hopper(*variants["pairing.cu"][0]).ptx
    assert re.search(r"add\S*\.f64", ptx)
    assert not re.search(r"(setp|min|max)\S*\.f64", ptx)


def test_costs_take_no_doubles(variants):
    assert ".f64" not in for_hopper(*variants["costs.cu"][0]).ptx


def test_no_division_for_each_score(variants):
    loads = [run for run in straight_runs(variants["peaks.cu"][0]) if "ld.global" in run]
    assert loads
    assert not re.search(r"\b(div|rem)\.", "".join(loads))


def test_a_background_logit_takes_few_operations(variants):
    packs = [run for run in straight_runs(variants["focal.cu"][0]) if run.count("ex2.") == 4]
    forward, backward = sorted(run.count(";") / 4 for run in packs)
    assert forward < 28
    assert backward < 33


def test_only_valid_sizes_are_divided_in_doubles(variants):
    ptx = for_hopper(*variants["choose.cu"][0]).ptx
    assert ptx.count("div.rn.f64") == 2 * ptx.count(".entry")
