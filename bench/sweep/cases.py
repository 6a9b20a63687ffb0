"""What a case of the sweep is, and the ways to write one."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .inputs import Data, File

Function = Callable[..., Any]

RNG = np.random.default_rng(0)
ROUGH: dict[str, Any] = {"tolerance": 3e-2}
ANY: dict[str, Any] = {"tolerance": None}


class Case:
    """Inputs, and a function of them for each peer. One that returns a function is a set-up, and
    what it returns is timed. `torch` gets tensors, and any other peer arrays. A `tolerance` of None
    compares only the number of elements, for results that are random or not unique."""

    def __init__(
        self, *inputs: Data | File, tolerance: float | None = 2e-3, **peers: Function
    ) -> None:
        self.inputs, self.tolerance, self.peers = inputs, tolerance, peers


def op(in_torch: Function, in_numpy: Function | None, *inputs: Data | File, **options: Any) -> Case:
    peers: dict[str, Any] = {"torch": in_torch, "numpy": in_numpy}
    return Case(*inputs, **options, **{name: fn for name, fn in peers.items() if fn})


def both(fn: Function, *inputs: Data, **options: Any) -> Case:
    return op(fn, fn, *inputs, **options)


def only(fn: Function, *inputs: Data | File, **options: Any) -> Case:
    return op(fn, None, *inputs, **options)


def backward(case: Case) -> Case:
    """A case and its gradients with respect to all float inputs, from a fixed gradient of its result."""
    fn = case.peers["torch"]

    def prepare(*inputs: torch.Tensor) -> Function:
        upstream = fn(*inputs).square()
        varied = [x.requires_grad_() for x in inputs if x.is_floating_point()]
        return lambda: torch.autograd.grad(fn(*inputs), varied, upstream)

    return only(prepare, *case.inputs, tolerance=case.tolerance)


def with_backward(cases: dict[str, Case]) -> dict[str, Case]:
    return cases | {f"{name}_grad": backward(case) for name, case in cases.items()}
