"""One step of Keras `fit` on two replicas. It prints the loss, and background's new bias."""

import keras
import tensorflow as tf

import gpubox.tf

from .scene import BOXES, LABELS, Y_PRED, assign

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    layer = keras.layers.Dense(8, kernel_initializer="identity")
    model = keras.Sequential([keras.Input(Y_PRED.shape[1:]), layer])
    model.compile(keras.optimizers.SGD(1.0), gpubox.tf.MultiboxLoss())

dataset = tf.data.Dataset.from_tensors((Y_PRED, BOXES, LABELS))
dataset = dataset.map(lambda x, boxes, labels: (x, gpubox.tf.pack(assign(boxes, labels))))
history = model.fit(dataset, shuffle=False, verbose=0).history
print(history["loss"][0], float(layer.bias[4]))
