"""Scans, sorting and searching: the inputs, and the peers' side."""

import numpy as np
import torch

from .cases import both, only, op
from .inputs import INTS, LOGITS, LONG, MASK, X, f32, i64, mask, u8, unit

CASES = {
    "cumsum_long": both(lambda x: x.cumsum(0), unit(1 << 20)),
    "cumsum_first": both(lambda x: x.cumsum(0), X),
    "cumsum_last": both(lambda x: x.cumsum(-1), X),
    "cumsum_i64": both(lambda x: x.cumsum(-1), INTS),
    "sort_long": only(lambda x: x.sort(stable=True), LONG),
    "sort_rows": only(lambda x: x.sort(stable=True), X),
    "sort_i64": only(lambda x: x.sort(stable=True), i64(1 << 20)),
    "argsort_long": both(lambda x: x.argsort(stable=True), LONG),
    "argsort_rows": both(lambda x: x.argsort(stable=True), X),
    "argsort_u8": both(lambda x: x.argsort(stable=True), u8(1 << 20)),
    "argsort_short": both(lambda x: x.argsort(stable=True), f32(32_768, 32)),
    "sort_columns": only(lambda x: x.sort(dim=0, stable=True), X),
    "topk_50": only(lambda x: x.topk(50), LOGITS),
    "topk_2_of_8": only(lambda x: x.topk(2), f32(32_768, 8)),
    "topk_1000": only(lambda x: x.topk(1000), LONG),
    "nonzero": op(torch.nonzero, np.argwhere, MASK),
    "nonzero_long": op(torch.nonzero, np.flatnonzero, mask(1 << 20)),
}
