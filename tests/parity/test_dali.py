"""gpubox beside the real DALI."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpubox

dali = pytest.importorskip("nvidia.dali", reason="DALI installs on Linux only")

VARIANCES = (0.1, 0.1, 0.2, 0.2)


def box_encoder(anchors, boxes, labels):
    with dali.Pipeline(len(boxes), num_threads=1, device_id=None, prefetch_queue_depth=1) as graph:
        inputs = [dali.fn.external_source(name=name) for name in ("boxes", "labels")]
        flat = anchors.ravel().tolist()
        graph.set_outputs(*dali.fn.box_encoder(*inputs, anchors=flat, offset=True, stds=VARIANCES))
    return [np.array(part.as_array()) for part in graph.run(boxes=boxes, labels=labels)]


def test_box_encoder_apart_from_exact_ties(backend, images):
    anchors, boxes = gpubox.anchors.ssd300().boxes, images[0]
    row_numbers = [np.arange(1, len(image) + 1, dtype=np.int32) for image in boxes]
    their_offsets, their_labels = box_encoder(anchors, boxes, row_numbers)
    assign = gpubox.Assigner(anchors, force="last", variances=VARIANCES, backend=backend)
    ours = assign(boxes, row_numbers)

    agreed = (ours.labels == their_labels) & (ours.labels > 0)
    assert agreed.sum() > 0.3 * (ours.labels > 0).sum()
    assert_allclose(ours.offsets[agreed], their_offsets[agreed], atol=1e-4)
    for image, anchor in np.argwhere(ours.labels != their_labels):
        iou = gpubox.box_iou(boxes[image], anchors)
        is_best = iou == iou.max(axis=1, keepdims=True)
        anchors_tie = (is_best[:, anchor] & (is_best.sum(axis=1) > 1)).any()
        boxes_tie = (iou[:, anchor] == iou[:, anchor].max()).sum() > 1
        assert iou[:, anchor].any()  # Or every box would tie, at 0.
        assert anchors_tie or boxes_tie
