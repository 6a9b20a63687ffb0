"""Copies that change a shape or a layout, and new tensors: the inputs, and the peers' side."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F

from .cases import both, only, op
from .inputs import MAPS, PHOTO, POINTS, XB, X, f32

CASES = {
    "transpose": both(lambda x: x.T.flatten(), X),
    "transpose_odd": both(lambda x: x.T.flatten(), f32(1000, 3001)),
    "transpose_bf16": only(lambda x: x.T.flatten(), XB),
    "to_nhwc": op(
        lambda x: x.permute(0, 2, 3, 1).flatten(),
        lambda x: x.transpose(0, 2, 3, 1).flatten(),
        MAPS,
    ),
    "to_nchw": op(
        lambda x: x.permute(0, 3, 1, 2).flatten(),
        lambda x: x.transpose(0, 3, 1, 2).flatten(),
        f32(8, 56, 56, 64),
    ),
    "to_chw_u8": op(
        lambda x: x.permute(2, 0, 1).flatten(), lambda x: x.transpose(2, 0, 1).flatten(), PHOTO
    ),
    "to_hwc": op(
        lambda x: x.permute(1, 2, 0).flatten(),
        lambda x: x.transpose(1, 2, 0).flatten(),
        f32(3, 512, 512),
    ),
    "swap_heads": both(lambda x: x.swapaxes(1, 2).flatten(), f32(8, 256, 12, 64)),
    "slice_step2": both(lambda x: x[:, :, ::2, ::2].flatten(), MAPS),
    "concat_first": op(lambda a, b: torch.cat([a, b]), lambda a, b: np.concat([a, b]), X, X),
    "concat_last": op(lambda a, b: torch.cat([a, b], 1), lambda a, b: np.concat([a, b], 1), X, X),
    "concat_last3": op(
        lambda a, b: torch.cat([a, b], 1), lambda a, b: np.concat([a, b], 1), POINTS, POINTS
    ),
    "stack_1000": op(
        lambda x: partial(torch.stack, list(x)),
        lambda x: partial(np.stack, list(x)),
        f32(1000, 256),
    ),
    "stack_last": op(lambda a, b: torch.stack([a, b], -1), lambda a, b: np.stack([a, b], -1), X, X),
    "pad": only(lambda x: F.pad(x, (1, 1, 1, 1)), MAPS),
    "flip_last": op(lambda x: x.flip(-1).flatten(), lambda x: x[..., ::-1].flatten(), MAPS),
    "flip_photo": op(lambda x: x.flip(1).flatten(), lambda x: x[:, ::-1].flatten(), PHOTO),
    "tile": op(lambda x: x.tile(4, 4), lambda x: np.tile(x, (4, 4)), f32(256, 256)),
    "tril": op(torch.tril, np.tril, X),
    "full": op(
        lambda: torch.full((1024, 1024), 2.5), lambda: np.full((1024, 1024), 2.5, np.float32)
    ),
    "eye": op(lambda: torch.eye(1024), lambda: np.eye(1024, dtype=np.float32)),
    "range": op(lambda: torch.arange(1 << 20), lambda: np.arange(1 << 20)),
    "linspace": only(lambda: torch.linspace(0, 1, 1 << 20)),
}
