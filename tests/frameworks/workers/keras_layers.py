"""Keras layers that assign and detect, on the backend that `KERAS_BACKEND` names."""

import keras
import numpy as np

import gpubox

POINTS = gpubox.anchors.points((32, 32), (8, 16), scale=2)
BOXES = np.tile(np.float32([[0.1, 0.1, 0.6, 0.7], [0.5, 0.4, 0.9, 0.9], [0] * 4]), (8, 1, 1))
LABELS = np.tile(np.int32([1, 2, 0]), (8, 1))
SSD = gpubox.Assigner(POINTS)
YOLO = gpubox.TaskAlignedAssigner(POINTS, from_logits=True)
DETR = gpubox.HungarianAssigner(from_logits=True)


class Criterion(keras.layers.Layer):
    def call(self, boxes, labels, outputs):
        offsets, logits = outputs[..., :4], outputs[..., 4:]
        predicted = SSD.decode(offsets)
        for targets in (
            SSD(boxes, labels),
            *(own(boxes, labels, predicted, logits) for own in (YOLO, DETR)),
        ):
            self.add_loss(gpubox.focal_loss(logits, targets.labels))
        return outputs


class Detect(keras.layers.Layer):
    def call(self, outputs):
        scores = keras.ops.sigmoid(outputs[..., 4:])
        return SSD.detect(outputs[..., :4], scores, background=False, max_detections=5)._asdict()


def main():
    keras.utils.set_random_seed(0)
    features, boxes = keras.Input((len(POINTS), 8)), keras.Input((3, 4))
    labels, outputs = keras.Input((3,), dtype="int32"), keras.layers.Dense(6)(features)
    trainer = keras.Model([features, boxes, labels], Criterion()(boxes, labels, outputs))
    detector = keras.Model(features, Detect()(outputs))
    assert detector.output["boxes"].shape == (None, 5, 4), detector.output["boxes"].shape

    inputs = np.random.default_rng(0).normal(0, 0.3, (8, len(POINTS), 8)).astype("f4")
    trainer.compile(keras.optimizers.SGD(0.01), jit_compile=True)
    assert trainer.jit_compile
    losses = trainer.fit([inputs, BOXES, LABELS], batch_size=4, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0], losses

    detector.compile(jit_compile=True)
    found = detector.predict(inputs, batch_size=4, verbose=0)
    raw = keras.Model(features, outputs).predict(inputs, verbose=0)
    scores = 1 / (1 + np.exp(-raw[..., 4:]))
    expected = SSD.detect(raw[..., :4], scores, background=False, max_detections=5)
    np.testing.assert_array_equal(found["labels"], expected.labels)
    np.testing.assert_allclose(found["boxes"], expected.boxes, atol=1e-5)


if __name__ == "__main__":
    main()
