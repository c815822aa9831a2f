"""The classes of Pascal VOC."""

_NAMES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)  # fmt: skip

VOC_LABELS = {name: label for label, name in enumerate(_NAMES, 1)}
"""The twenty Pascal VOC classes and their labels: aeroplane 1, person 15."""
