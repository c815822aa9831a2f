"""The label encoders of KerasCV and KerasHub, as functions of arrays that XLA can compile.

KerasHub 0.32 needs a Keras older than 3.16, so these have an environment of their own.
"""

import sys
from types import ModuleType, SimpleNamespace


def keras_cv_task_aligned(centres, classes):
    """From a scene's boxes, labels, predicted boxes and probabilities, the soft class targets."""
    sys.modules.setdefault("tensorflow_datasets", ModuleType("tensorflow_datasets"))  # Unused here.
    from keras_cv.src.models.object_detection.yolo_v8.yolo_v8_label_encoder import (
        YOLOV8LabelEncoder,
    )

    encoder = YOLOV8LabelEncoder(classes)

    def call(boxes, labels, predicted, scores):
        return encoder.assign(scores, predicted, centres, labels - 1, boxes, labels[..., None] > 0)

    return call


def keras_hub_max_iou(anchors, side):
    """From boxes and labels, the offsets and the classes: from 0, -1 for none, -2 for ignored."""
    from keras import ops
    from keras_hub.src.models.retinanet.retinanet_label_encoder import RetinaNetLabelEncoder

    encoder = RetinaNetLabelEncoder(SimpleNamespace(bounding_box_format="xyxy"), "xyxy")

    def call(boxes, labels):
        classes = ops.cast(labels - 1, "float32")[..., None]
        return encoder._encode_sample(boxes, classes, anchors, side, side, 3)

    return call
