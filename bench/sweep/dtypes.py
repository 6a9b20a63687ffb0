"""Ops on other dtypes than f32, and casts: the inputs, and the peers' side."""

import numpy as np
import torch
import torch.nn.functional as F

from .cases import ROUGH, both, only, op
from .inputs import BYTES, INTS, MASK, PHOTO, UNIT, X64, XB, XH, X, unit

CASES = {
    "add_f64": both(lambda a, b: a + b, X64, X64),
    **{
        f"{name}_f64": op(
            getattr(torch, name), getattr(np, name), unit(1024, 1024, dtype=torch.float64)
        )
        for name in "exp log sin tanh".split()
    },
    "gelu_f64": only(F.gelu, X64),
    "softmax_f64": only(lambda x: x.softmax(-1), X64),
    "sum_f64": both(lambda x: x.sum(), X64),
    "add_i64": both(lambda a, b: a + b, INTS, INTS),
    "idiv_i64": both(lambda x: x // 7, INTS),
    "eq_i64": both(lambda x: x == 7, INTS),
    "sum_i64": both(lambda x: x.sum(), INTS),
    "add_u8": both(lambda a, b: a + b, BYTES, BYTES),
    "sum_u8": both(lambda x: x.sum(), BYTES),
    "max_u8": both(lambda x: x.max(), BYTES),
    "div_u8": both(lambda x: x / 255, PHOTO),
    "add_f16": only(torch.add, XH, XH),
    "add_bf16": only(torch.add, XB, XB, **ROUGH),
    "gelu_bf16": only(F.gelu, XB, **ROUGH),
    "sum_bf16": only(lambda x: x.sum(-1), XB, **ROUGH),
    "softmax_bf16": only(lambda x: x.softmax(-1), XB, **ROUGH),
    "layer_norm_bf16": only(lambda x: F.layer_norm(x, (1024,)), XB, **ROUGH),
    "f32_to_f16": only(lambda x: x.half(), X),
    "f16_to_f32": only(lambda x: x.float(), XH),
    "f32_to_bf16": only(lambda x: x.bfloat16(), X),
    "f32_to_i64": op(lambda x: x.long(), lambda x: x.astype(np.int64), X),
    "f32_to_u8": op(lambda x: x.byte(), lambda x: x.astype(np.uint8), UNIT),
    "bool_to_f32": op(lambda x: x.float(), lambda x: x.astype(np.float32), MASK),
}
