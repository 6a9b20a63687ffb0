"""Norms, pooling, resizing and losses: the inputs, and the peers' side."""

import torch.nn.functional as F

from .cases import only, with_backward
from .inputs import LOGITS, MAPS, UNIT, VECTOR, X, f32, index, unit

CASES = {
    **with_backward(
        {
            "softmax_channels": only(lambda x: x.softmax(1), MAPS),
            "log_softmax_10": only(lambda x: x.log_softmax(-1), f32(60_000, 10)),
            "layer_norm": only(lambda x, w, b: F.layer_norm(x, (1024,), w, b), X, VECTOR, VECTOR),
            "rms_norm": only(lambda x, w: F.rms_norm(x, (1024,), w), X, VECTOR),
            "batch_norm": only(
                lambda x, w, b: F.batch_norm(x, None, None, w, b, True), MAPS, f32(64), f32(64)
            ),
            "max_pool_3x3": only(lambda x: F.max_pool2d(x, 3, 2, 1), MAPS),
            "avg_pool_3x3": only(lambda x: F.avg_pool2d(x, 3, 1, 1), MAPS),
            "nearest": only(lambda x: F.interpolate(x, scale_factor=2), f32(8, 64, 28, 28)),
            "bilinear": only(
                lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), f32(8, 64, 28, 28)
            ),
            "cross_entropy_50k": only(F.cross_entropy, LOGITS, index(50257, 32)),
            "cross_entropy_pixels": only(
                F.cross_entropy, f32(4, 21, 128, 128), index(21, 4, 128, 128)
            ),
            "bce": only(F.binary_cross_entropy_with_logits, X, UNIT),
        }
    ),
    "batch_norm_eval": only(F.batch_norm, MAPS, f32(64), unit(64), f32(64), f32(64)),
    "avg_pool_7x7": only(lambda x: F.avg_pool2d(x, 7), f32(32, 512, 7, 7)),
    "bilinear_down": only(lambda x: F.interpolate(x, 224, mode="bilinear"), f32(1, 3, 1080, 1920)),
    "mse": only(F.mse_loss, X, X),
    "huber": only(F.huber_loss, X, X),
}
