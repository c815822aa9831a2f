"""The emulated tests can fail: each of these faults, planted in the real sources, is caught."""

from functools import partial

import pytest

from . import cases, matching_cases
from .emulator import KernelError

BARRIER = "__syncthreads();"

# The case that must notice, some text of the sources, and what takes its place.
MUTATIONS = {
    "no barrier before a block's total is read": (
        cases.losses,
        f"of_warps[warp()] = value;\n    {BARRIER}",
        "of_warps[warp()] = value;",
    ),
    "a pack takes the label of its first logit": (
        cases.losses,
        "any |= labels[++place.anchor]",
        "",
    ),
    "a leap forgets to carry": (cases.losses, "-= C, ++next.anchor;", "-= C;"),
    "ignored anchors get a gradient": (cases.losses, "is_ignored ? 0 : own", "own"),
    "lanes keep their own peaks": (
        cases.losses,
        "warp_max<lanes>(softmax.peak)",
        "softmax.peak",
    ),
    "no barrier before a block's maximum is read": (
        cases.collisions,
        f"maxima[warp()] = value;\n    {BARRIER}",
        "maxima[warp()] = value;",
    ),
    "no barrier before a block's sums are reused": (
        cases.tied_mining,
        f"{BARRIER}  // The next call overwrites `warp_totals`.",
        "",
    ),
    "no barrier before digits are counted": (
        cases.tied_mining,
        f"counts[bin] = 0;\n    {BARRIER}",
        "counts[bin] = 0;",
    ),
    "no barrier between the turns of suppression": (
        cases.dense_nms,
        f"{BARRIER}\n        if (warp() > turn",
        "if (warp() > turn",
    ),
    "no barrier before decoded boxes are read": (
        cases.tied_detection,
        f"round[threadIdx.x] = own;\n        {BARRIER}",
        "round[threadIdx.x] = own;",
    ),
    "an anchor takes the last box": (
        cases.collisions,
        "own = {__uint_as_float(best >> 32), int(~unsigned(best))};",
        "own = {__uint_as_float(best >> 32), count - 1};",
    ),
    "the higher row wins a contested anchor": (cases.collisions, "row < holder", "row > holder"),
    "the last of equal losses is mined": (
        cases.tied_mining,
        "ties.before < cut.wanted",
        "ties.total - ties.before <= cut.wanted",
    ),
    "chunks ignore the ties before them": (
        cases.tied_mining_of_long_rows,
        "earlier += ties[chunk * BINS]",
        "earlier += 0",
    ),
    "equal scores rank by falling index": (
        cases.tied_detection,
        "index < other.index",
        "index > other.index",
    ),
    "a displaced box is forgotten": (
        cases.collisions,
        "if (seen == holder) return holder;",
        "if (seen == holder) return int(BACKGROUND_MATCH);",
    ),
    "a lost race is taken for a win": (
        cases.collisions,
        "if (seen == holder) return holder;",
        "if (seen == holder || seen >= 0) return holder;",
    ),
    "a contested point stays with its first box": (
        cases.point_rule,
        "if (!is_first) atomicExch(match, CONTESTED);",
        "",
    ),
    "a box that loses its forced point gives up": (
        cases.point_rule,
        "if (held == FREE) return;",
        "if (held >= FORCED) return;",
    ),
    "no barrier before windows are read": (
        cases.point_rule,
        f"find_window(threadIdx.x);\n        {BARRIER}",
        "find_window(threadIdx.x);",
    ),
    "a window has no margin for rounding": (cases.far_points, "0x1p-20f *", "0 *"),
    "no barrier before shortlists are merged": (
        cases.point_rule,
        f"size ? key : 0;\n        {BARRIER}",
        "size ? key : 0;",
    ),
    "lanes past the last anchor write": (cases.collisions, "if (!exists) continue;", ""),
    "empty places are left unwritten": (
        partial(cases.tied_detection, max_detections=3000),
        "out_scores[place] = 0;",
        ";",
    ),
    "no barrier between the solver's searches": (
        matching_cases.contested_queries,
        f"{BARRIER}  // The next search reads the new prices and holders.",
        "",
    ),
    "the solver's steps share one buffer": (matching_cases.contested_queries, "turn ^= 1", "0"),
    "negative distances rank backwards": (
        matching_cases.contested_queries,
        "bits ^ i64(u64(bits >> 63) >> 1)",
        "bits",
    ),
    "the solver's prices stand still": (
        matching_cases.contested_queries,
        "prices[column] -= path_length - distance_of(keys[column]);",
        "",
    ),
    "a query with a bad score competes": (
        matching_cases.contested_queries,
        "passes &= formula::is_score(score);",
        "if (!formula::is_score(score)) costs[(problem * G + row) * A + query] = 0;",
    ),
    "no barrier before the warps' verdicts on a query are read": (
        matching_cases.contested_queries,
        f"[lane()] = passes;\n    {BARRIER}",
        "[lane()] = passes;",
    ),
    "no barrier before the softmax's totals are read": (
        matching_cases.queries_beyond_shared_memory,
        f"log(softmax.total);\n    {BARRIER}",
        "log(softmax.total);",
    ),
    "a proposal on the threshold is background": (
        matching_cases.tied_proposals,
        "best.iou >= float(positive_from)",
        "best.iou > float(positive_from)",
    ),
    "the seed loses its high half": (matching_cases.sampling, "unsigned(seed >> 32)", "0u"),
}


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_planted_fault_is_caught(emulated, monkeypatch, name):
    case, right, wrong = MUTATIONS[name]
    sound_kernel, planted = emulated.RawKernel, []

    def faulty_kernel(code, *arguments):
        planted.append(right in code)
        return sound_kernel(code.replace(right, wrong), *arguments)

    def run_a_few_schedules():
        for _ in range(10):
            cases.assert_equals_definition(case)

    monkeypatch.setattr(emulated, "RawKernel", faulty_kernel)
    with pytest.raises((AssertionError, KernelError)):
        run_a_few_schedules()
    assert any(planted)


@pytest.mark.parametrize("case", dict.fromkeys(case for case, _, _ in MUTATIONS.values()))
def test_the_sound_sources_pass_the_same_cases(emulated, case):
    cases.assert_equals_definition(case)
