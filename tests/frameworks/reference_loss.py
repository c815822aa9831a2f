"""SSD's loss and its gradient in float64, for a Keras model's one output."""

import numpy as np

from tests.oracles import losses as oracle_losses


def multibox(targets, y_pred, *settings, **options):
    loss, of_logits, of_offsets = oracle_losses.multibox(
        y_pred[..., 4:], y_pred[..., :4], targets, *settings, **options
    )
    return loss, np.concatenate([of_offsets, of_logits], -1)
