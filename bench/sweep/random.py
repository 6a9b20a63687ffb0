"""Random numbers: the inputs, and the peers' side."""

import numpy as np
import torch
import torch.nn.functional as F

from .cases import ANY, RNG, only, op
from .inputs import X, unit

CASES = {
    "rand": op(lambda: torch.rand(1 << 20), lambda: RNG.random(1 << 20, np.float32), **ANY),
    "randn": op(
        lambda: torch.randn(1 << 20), lambda: RNG.standard_normal(1 << 20, np.float32), **ANY
    ),
    "randint": op(
        lambda: torch.randint(1000, (1 << 20,)), lambda: RNG.integers(1000, size=1 << 20), **ANY
    ),
    "randperm": op(lambda: torch.randperm(1 << 20), lambda: RNG.permutation(1 << 20), **ANY),
    "dropout": only(lambda x: F.dropout(x, 0.1), X, **ANY),
    "multinomial_1": only(lambda w: w.multinomial(1), unit(8, 50257), **ANY),
    "multinomial_1000": only(lambda w: w.multinomial(1000), unit(100_000), **ANY),
    "multinomial_replaced": only(lambda w: w.multinomial(100_000, True), unit(100_000), **ANY),
}
