"""Indexing, gathers, scatters and writes: the inputs, and the peers' side."""

from typing import Any

import numpy as np
import torch.nn.functional as F

from .cases import both, only, op
from .inputs import BIG, IDS, LOGITS, LONG, MASK, TABLE, X, f32, index, mask


def write(x: Any, where: Any, value: Any) -> None:
    x[where] = value


def put(x: Any, where: Any, value: Any) -> Any:
    write(x, where, value)
    return x


def fill_rows(x: Any) -> Any:
    out = x * 0
    for i in range(len(x)):
        out[i] = x[i]
    return out


CASES = {
    "take_rows": op(lambda x, i: x.index_select(0, i), lambda x, i: x.take(i, 0), TABLE, IDS),
    "take_columns": op(
        lambda x, i: x.index_select(1, i), lambda x, i: x.take(i, 1), X, index(1024, 512)
    ),
    "take_elements": both(lambda x, i: x.take(i), LONG, index(1 << 20, 1 << 20)),
    "take_of_view": both(lambda x, i: x[:, :128][i], TABLE, index(50_000, 64)),
    "take_pairs": both(lambda x, i, j: x[i, j], X, index(1024, 200_000), index(1024, 200_000)),
    "gather": op(
        lambda x, i: x.gather(1, i),
        lambda x, i: np.take_along_axis(x, i, 1),
        X,
        index(1024, 1024, 1024),
    ),
    "gather_first": only(lambda x, i: x.gather(0, i), X, index(1024, 1024, 1024)),
    "gather_labels": only(lambda x, i: x.gather(1, i), LOGITS, index(50257, 32, 1)),
    "scatter": only(lambda x, i, v: x.scatter(1, i, v), X, index(1024, 1024, 256), f32(1024, 256)),
    "scatter_add": only(
        lambda x, i, v: x.scatter_add(0, i, v), f32(10_000), index(10_000, 1 << 20), LONG
    ),
    "index_add": only(
        lambda x, i, v: x.index_add(0, i, v),
        f32(10_000, 64),
        index(10_000, 100_000),
        f32(100_000, 64),
    ),
    "mask_select": both(lambda x, m: x[m], X, MASK),
    "mask_rows": both(lambda x, m: x[m], f32(100_000, 16), mask(100_000)),
    "mask_put": op(lambda x, m: x.masked_fill(m, 0), lambda x, m: np.where(m, 0, x), X, MASK),
    "put_row": op(
        lambda x, v: put(x.clone(), 99, v), lambda x, v: put(x.copy(), 99, v), BIG, f32(4096)
    ),
    "put_range": op(lambda x, v: put(x.clone(), np.s_[:, 100:356], v), None, X, f32(1024, 256)),
    "put_rows": op(lambda x, i: put(x.clone(), i, 0), None, TABLE, index(50_000, 64)),
    "put_row_in_place": both(lambda x, v: write(x, 99, v), BIG, f32(4096)),
    "put_cache_in_place": both(
        lambda x, v: write(x, np.s_[:, :, 99], v), f32(1, 12, 1024, 64), f32(1, 12, 64)
    ),
    "put_each_row": both(fill_rows, f32(1000, 256)),
    "one_hot": only(lambda i: F.one_hot(i, 1000), index(1000, 1024)),
}
