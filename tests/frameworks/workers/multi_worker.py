"""One of two tf.distribute workers. It saves its targets, and the loss and gradient of both."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

import gpubox.tf

from .scene import BOXES, HALVES, LABELS, Y_PRED, assign

rank, folder = int(sys.argv[1]), Path(sys.argv[2])
cluster = tf.train.ClusterSpec({"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]})
strategy = tf.distribute.MultiWorkerMirroredStrategy(
    tf.distribute.cluster_resolver.SimpleClusterResolver(
        cluster, task_type="worker", task_id=rank, rpc_layer="grpc"
    )
)
with strategy.scope():
    bias = tf.Variable(tf.zeros(8))


def own_half(context):
    half = HALVES[context.input_pipeline_id]
    dataset = tf.data.Dataset.from_tensors((Y_PRED[half], BOXES[half], LABELS[half]))
    return dataset.map(lambda outputs, boxes, labels: (outputs, assign(boxes, labels)))


def replica_step(outputs, targets):
    with tf.GradientTape() as tape:
        loss = gpubox.tf.MultiboxLoss()(gpubox.tf.pack(targets), outputs + bias)
    # An optimizer sums the replicas' gradients in this way.
    return tf.distribute.get_replica_context().all_reduce("sum", [loss, tape.gradient(loss, bias)])


outputs, targets = next(iter(strategy.distribute_datasets_from_function(own_half)))
results = tf.function(lambda: strategy.run(replica_step, (outputs, targets)))()
(((loss, gradient), targets),) = strategy.experimental_local_results((results, targets))
np.savez(folder / f"{rank}.npz", loss=loss, gradient=gradient, **targets._asdict())
