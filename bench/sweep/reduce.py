"""Reductions: the inputs, and the peers' side."""

import numpy as np
import torch

from .cases import both, only, op
from .inputs import CUBE, LOGITS, MAPS, MASK, POINTS, Data, X, f32

CASES = {
    "sum_all": both(lambda x: x.sum(), X),
    "sum_first": both(lambda x: x.sum(0), X),
    "sum_middle": both(lambda x: x.sum(1), CUBE),
    "sum_last": both(lambda x: x.sum(-1), X),
    "sum_last3": both(lambda x: x.sum(-1), POINTS),
    "sum_first3": both(lambda x: x.sum(0), POINTS),
    "sum_channels": both(lambda x: x.sum((0, 2, 3)), MAPS),
    "sum_transposed": both(lambda x: x.T.sum(-1), X),
    "mean_7x7": both(lambda x: x.mean((2, 3)), f32(32, 512, 7, 7)),
    "max_all": both(lambda x: x.max(), X),
    "max_first": op(lambda x: x.amax(0), lambda x: x.max(0), X),
    "max_last": op(lambda x: x.amax(-1), lambda x: x.max(-1), X),
    "max_last3": op(lambda x: x.amax(-1), lambda x: x.max(-1), POINTS),
    "argmax_first3": both(lambda x: x.argmax(0), POINTS),
    "argmax_all": both(lambda x: x.argmax(), X),
    "argmax_first": both(lambda x: x.argmax(0), X),
    "argmax_logits": both(lambda x: x.argmax(-1), LOGITS),
    "argmax_last10": both(lambda x: x.argmax(-1), f32(60_000, 10)),
    "argmax_channels": both(lambda x: x.argmax(1), f32(1, 21, 256, 256)),
    "var_last": op(lambda x: x.var(-1), lambda x: x.var(-1, ddof=1), X),
    "std_first": op(lambda x: x.std(0), lambda x: x.std(0, ddof=1), X),
    "norm_all": op(torch.norm, np.linalg.norm, X),
    "norm_last": op(lambda x: x.norm(dim=-1), lambda x: np.linalg.norm(x, axis=-1), X),
    "logsumexp": only(lambda x: x.logsumexp(-1), X),
    "any": both(lambda x: x.any(), Data("whole", (1024, 1024), torch.bool, 1)),
    "count": op(torch.count_nonzero, np.count_nonzero, MASK),
    "allclose": op(lambda x: torch.allclose(x, x), lambda x: np.allclose(x, x), X),
}
