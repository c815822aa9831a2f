"""How much work the kernels do on awkward input, counted by calls planted in their sources."""

import numpy as np
import pytest

import gpubox
from gpubox._backends.cuda._runtime import kernel
from tests.support.strategies import smooth_boxes

from . import cases, matching_cases
from .emulator.compiler import take_tallies

SEARCH = "const int group_count = (tile_count + WARP - 1) / WARP;"
ANCHORS = gpubox.anchors.ssd300().boxes


@pytest.fixture
def count(emulated, monkeypatch):
    """Runs a call with some text of the sources replaced, and gives its two tallies."""
    sound_kernel = emulated.RawKernel

    def run(call, *replacements):
        def counting_kernel(code, *arguments):
            for text, counted in replacements:
                code = code.replace(text, counted)
            return sound_kernel(code, *arguments)

        monkeypatch.setattr(emulated, "RawKernel", counting_kernel)
        kernel.cache_clear()
        take_tallies()
        call()
        return take_tallies()

    return run


def test_identical_boxes_do_not_search_one_after_another(count, monkeypatch):
    monkeypatch.setattr("gpubox._backends.cuda._assign._THREADS", 32)
    assign = gpubox.Assigner(gpubox.anchors.ssd_mobilenet300(), backend="cuda")
    boxes = np.tile(np.float32([0.3, 0.3, 0.5, 0.6]), (130, 1))
    planted = SEARCH, f"{SEARCH} if (threadIdx.x == 0) emulator::tally();"
    _, longest_chain = count(lambda: assign(boxes), planted)
    assert 0 < longest_chain < 30


def test_shuffled_anchors_cost_no_more_comparisons(count):
    rng = np.random.default_rng(0)
    boxes, line = smooth_boxes(rng, 24), "const T inter = formula::intersection<T>(a, b);"
    ordered, shuffled = (
        count(
            lambda a=a: gpubox.Assigner(a, backend="cuda")(boxes),
            (line, f"emulator::tally();{line}"),
        )
        for a in (ANCHORS, rng.permutation(ANCHORS))
    )
    assert 0 < shuffled[0] < 1.1 * ordered[0] < 0.4 * len(boxes) * len(ANCHORS)


def test_detect_reads_scores_about_once(count):
    rng, assign = np.random.default_rng(0), gpubox.Assigner(ANCHORS, backend="cuda")
    scores = rng.dirichlet(np.ones(21), len(ANCHORS)).astype("f4")
    reads, _ = count(
        lambda: assign.detect(np.zeros(ANCHORS.shape), scores),
        ("widen(scores[", "widen((emulator::tally(), scores)["),
    )
    assert scores.size <= reads < 1.1 * scores.size


@pytest.mark.parametrize(
    ("name", "kernels"), [("task-aligned", 2), ("SimOTA", 2), ("ATSS", 1), ("FCOS", 1)]
)
def test_a_block_finds_the_windows_of_its_three_levels_once(count, name, kernels):
    line = "const Box cells = formula::window_among("
    _, for_a_box = count(
        lambda: cases.point_rule("cuda", name, force=None), (line, f"emulator::tally(); {line}")
    )
    assert for_a_box == kernels * 3


def test_a_querys_boxes_are_shared_among_warps(count):
    line = "const float of_class ="
    planted = line, f"if (threadIdx.x == 0) emulator::tally(); {line}"
    _, longest_chain = count(lambda: matching_cases.contested_queries("cuda", rows=40), planted)
    assert longest_chain == 40 // 8
