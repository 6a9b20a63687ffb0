"""Linear algebra, of one large matrix and of many small ones: the inputs, and the peers' side."""

from functools import partial

import numpy as np
import torch

from .cases import ANY, op
from .inputs import definite

CASES = {
    f"{name}_{size}": op(
        partial(fn, torch.linalg), partial(fn, np.linalg), definite(*shape), **options
    )
    for size, shape in {"256": (256, 256), "4x4": (5000, 4, 4)}.items()
    for name, fn, options in [
        ("solve", lambda linalg, a: linalg.solve(a, a[..., :1]), {}),
        ("inv", lambda linalg, a: linalg.inv(a), {}),
        ("det", lambda linalg, a: linalg.det(a / 2), {}),
        ("cholesky", lambda linalg, a: linalg.cholesky(a), {}),
        ("qr", lambda linalg, a: linalg.qr(a), ANY),
        ("svd", lambda linalg, a: linalg.svd(a)[1], {}),
        ("eigh", lambda linalg, a: linalg.eigh(a), {}),
    ]
}
