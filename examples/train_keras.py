"""Train a small SSD from scratch on a Pascal VOC folder, score it, and draw what it finds.

python examples/train_keras.py BCCD --classes RBC,WBC,Platelets
"""

import argparse
import math

import keras
import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw

import gpubox
import gpubox.tf

SHAPE = 192, 256
BATCH = 16
GRIDS = [[math.ceil(side / stride) for side in SHAPE] for stride in (8, 16, 32)]
ANCHORS = gpubox.anchors.grid(SHAPE, GRIDS, sizes=[(14, 20), (34, 44), (60, 80, 100)])
assign = gpubox.Assigner(ANCHORS, variances=(0.1, 0.1, 0.2, 0.2))


def build_model(class_count):
    """(B, A, 4 + 1 + classes): a head at strides 8, 16 and 32, in the anchors' order."""
    images = keras.Input((*SHAPE, 3))
    x = keras.layers.Rescaling(1 / 127.5, offset=-1)(images)
    stages = [(16, 2), (24, 2), (32, 1), (48, 2), (48, 1)], [(64, 2), (64, 1)], [(96, 2)]
    heads = []
    for stage, per_cell in zip(stages, ANCHORS.per_cell, strict=True):
        for channels, stride in stage:
            x = keras.layers.Conv2D(channels, 3, stride, "same", use_bias=False)(x)
            x = keras.layers.ReLU()(keras.layers.BatchNormalization(momentum=0.9)(x))
        head = keras.layers.Conv2D(per_cell * (5 + class_count), 3, padding="same")(x)
        heads.append(keras.layers.Reshape((-1, 5 + class_count))(head))
    return keras.Model(images, keras.layers.Concatenate(axis=1)(heads))


def read_images(data):
    def read(path):
        image = tf.io.decode_image(tf.io.read_file(path), 3, expand_animations=False)
        return tf.saturate_cast(tf.image.resize(image, SHAPE, antialias=True), tf.uint8)

    paths = [str(data.image_path(index)) for index in range(len(data))]
    return tf.data.Dataset.from_tensor_slices(paths).map(read, tf.data.AUTOTUNE)


def augment_and_assign(images, annotations):
    boxes, labels = annotations
    side = tf.random.uniform((BATCH, 1), 0.8, 1.0)
    corner = tf.random.uniform((BATCH, 2)) * (1 - side)
    window = tf.concat([corner, corner + side], axis=1)
    y_first = gpubox.box_convert(window, "xyxy", "yxyx")
    images = tf.image.crop_and_resize(images, y_first, tf.range(BATCH), SHAPE)
    boxes = gpubox.crop_boxes(boxes, window)

    flip = tf.random.uniform((BATCH,)) < 0.5
    images = tf.where(flip[:, None, None, None], tf.reverse(images, [2]), images)
    boxes = gpubox.flip_boxes(boxes, horizontal=flip)
    return images, gpubox.tf.pack(assign(boxes, labels))


def train(data, steps):
    annotations = tf.data.Dataset.from_tensor_slices(data.batch(range(len(data))))
    examples = tf.data.Dataset.zip(read_images(data), annotations).cache().shuffle(1000).repeat()
    batches = examples.batch(BATCH, drop_remainder=True).map(augment_and_assign, tf.data.AUTOTUNE)

    warmup = steps // 20
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warmup, warmup_target=3e-3, warmup_steps=warmup
    )
    model = build_model(len(data.class_names))
    model.compile(keras.optimizers.AdamW(rate), gpubox.tf.MultiboxLoss())
    model.fit(batches.prefetch(2), steps_per_epoch=steps, shuffle=False)
    return model


def detect(model, images):
    outputs = model(images)
    return assign.detect(outputs[..., :4], tf.nn.softmax(outputs[..., 4:]), clip=(1, 1))


def draw(data, found, path):
    """The first image, with its confident detections."""
    picture = Image.open(data.image_path(0)).convert("RGB")
    pen = ImageDraw.Draw(picture)
    colours = "red", "blue", "green", "darkorange", "purple", "black"
    boxes, scores, labels, _ = (part[0] for part in gpubox.tf.from_tf(found))
    for box, score, label in zip(boxes * np.tile(picture.size, 2), scores, labels, strict=True):
        if score > 0.5:
            colour = colours[(label - 1) % len(colours)]
            pen.rectangle(box.tolist(), outline=colour, width=2)
            pen.text(tuple(box[:2] + 4), f"{data.class_names[label - 1]} {score:.2f}", colour)
    picture.save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="a folder with Annotations, JPEGImages and ImageSets")
    parser.add_argument("--classes", type=lambda names: names.split(","), help="default: VOC's")
    parser.add_argument("--train-split", default="trainval")
    parser.add_argument("--test-split", default="test")
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", default="detections.png")
    args = parser.parse_args()

    keras.utils.set_random_seed(args.seed)
    training, test = (
        gpubox.voc.load(args.path, args.classes, split=split)
        for split in (args.train_split, args.test_split)
    )
    model = train(training, args.steps)

    found = [detect(model, images) for images in read_images(test).batch(BATCH)]
    precision = gpubox.voc.average_precision(found, test, range(len(test)))
    for name, value in {**precision.per_class, "mAP": precision.mean}.items():
        print(f"{name:16}{value:.3f}")
    draw(test, found[0], args.output)


if __name__ == "__main__":
    main()
