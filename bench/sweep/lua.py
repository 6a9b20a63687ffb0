"""Moving values between tensors and the host language: the inputs, and the peers' side."""

from functools import partial
from typing import Any

import numpy as np
import torch

from .cases import ANY, RNG, Case, both, op
from .inputs import VECTOR, X, f32, index


def shuffled(order: Any, x: Any, y: Any, size: int) -> Any:
    for start in range(0, len(x), size):
        rows = order[start : start + size]
        batch = x[rows], y[rows]
    return batch[0]


CASES = {
    "from_table": op(
        lambda x: partial(torch.tensor, x.tolist()),
        lambda x: partial(np.array, x.tolist(), np.float32),
        f32(1000, 100),
    ),
    "from_table_4": op(
        lambda x: partial(torch.tensor, x.tolist()),
        lambda x: partial(np.array, x.tolist(), np.float32),
        f32(4),
    ),
    "totable": both(lambda x: x.tolist(), f32(1000, 100)),
    "totable_pairs": both(lambda x: x.tolist(), f32(50_000, 2)),
    "tobytes": Case(X, numpy=lambda x: len(x.tobytes())),
    "item": both(lambda x: x.item, f32(1)),
    "each_element": both(lambda x: sum(x[i].item() for i in range(1024)), VECTOR),
    "each_pair": both(lambda x: sum(x[i, 6].item() for i in range(1024)), X),
    "each_row": both(lambda x: sum(x[i].sum().item() for i in range(1024)), X),
    "tostring": both(lambda x: len(str(x)), X, **ANY),
    **{
        name: op(
            lambda x, y, size=size: shuffled(torch.randperm(len(x)), x, y, size),
            lambda x, y, size=size: shuffled(RNG.permutation(len(x)), x, y, size),
            f32(rows, width),
            index(10, rows),
            **ANY,
        )
        for name, rows, width, size in [
            ("batches_images", 16_384, 784, 64),
            ("batches_rows", 65_536, 16, 32),
        ]
    },
}
