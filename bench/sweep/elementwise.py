"""Element-wise ops on f32: the inputs, and the peers' side."""

import numpy as np
import torch
import torch.nn.functional as F

from .cases import both, only, op
from .inputs import BIG, MAPS, MASK, POINTS, UNIT, VECTOR, X, f32

UNARY = "sqrt exp expm1 log log1p sin cos tan asin atan sinh tanh round isnan".split()

CASES = {
    "add": both(lambda a, b: a + b, X, X),
    "add_1k": both(lambda a, b: a + b, VECTOR, VECTOR),
    "add_64mb": both(lambda a, b: a + b, BIG, BIG),
    "add_row": both(lambda a, b: a + b, X, VECTOR),
    "add_channel": both(lambda a, b: a + b, MAPS, f32(64, 1, 1)),
    "add_last3": both(lambda a, b: a + b, POINTS, f32(3)),
    "mul_column3": both(lambda a, b: a * b, POINTS, f32(300_000, 1)),
    "add_transposed": both(lambda a, b: a + b.T, X, X),
    "mul_transposed": both(lambda x: x.T * 2, X),
    "div": both(lambda a, b: a / b, X, UNIT),
    "mod": both(lambda a, b: a % b, X, UNIT),
    "idiv": both(lambda a, b: a // b, X, UNIT),
    "pow_2": both(lambda x: x**2, X),
    "pow_3": both(lambda x: x**3, X),
    "pow_half": both(lambda x: x**0.5, UNIT),
    "pow_tensor": both(lambda a, b: a**b, UNIT, X),
    **{name: op(getattr(torch, name), getattr(np, name), UNIT) for name in UNARY},
    "atan2": op(torch.atan2, np.atan2, X, X),
    "erf": only(torch.erf, X),
    **{name: only(getattr(F, name), X) for name in "sigmoid silu gelu softplus leaky_relu".split()},
    "clamp": both(lambda x: x.clip(-1, 1), X),
    "gt": both(lambda a, b: a > b, X, X),
    "mask_and": both(lambda a, b: a & b, MASK, MASK),
    "where": op(torch.where, np.where, MASK, X, X),
}
