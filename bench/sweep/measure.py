"""The peers' worker in the sweep: python -m sweep.measure THREADS. Tabs separate its arguments.

prepare FAMILY PATTERN FOLDER            writes the inputs of the matching cases, and lists those
measure PEER SECONDS FAMILY CASE PATH... times a case, and gives a sample of its result
"""

import ctypes
import json
import re
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from peers import timing

from .cases import Case

SAMPLES = 32  # elements of each result that are compared
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # of glibc


def cases_of(family: str) -> dict[str, Case]:
    return import_module(f"sweep.{family}").CASES


def prepare(family: str, pattern: str, folder: str) -> dict[str, Any]:
    return {
        name: {
            "paths": [str(x.path(Path(folder), seed)) for seed, x in enumerate(case.inputs)],
            "peers": list(case.peers),
            "tolerance": case.tolerance,
        }
        for name, case in cases_of(family).items()
        if re.search(pattern, name)
    }


def argument(path: str, peer: str) -> Any:
    if not path.endswith(".input"):
        return path
    (x,) = safetensors.torch.load_file(path).values()
    return x.clone() if peer == "torch" else x.numpy().copy()


def sample(result: Any) -> dict[str, Any]:
    """The number of elements of the first tensor in a result, and some of them."""
    while isinstance(result, tuple):
        result = result[0]
    if result is None:
        return {"count": 0, "sample": []}
    flat = result.detach().flatten() if torch.is_tensor(result) else np.ravel(result)
    picks = [float(flat[i * 1_000_003 % len(flat)]) for i in range(SAMPLES)]
    return {"count": len(flat), "sample": picks}


def measure(peer: str, budget: str, family: str, name: str, *paths: str) -> dict[str, Any]:
    call = partial(cases_of(family)[name].peers[peer], *(argument(path, peer) for path in paths))
    result = call()
    if callable(result):
        call, result = result, result()
    row = sample(result)
    del result
    timing.settle(call)
    return row | {"seconds": timing.best(call, float(budget))}


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    # Like Tycho, keep freed memory. Otherwise a peer's time is page faults, in some runs only.
    for option, value in ((M_TRIM_THRESHOLD, 2**31 - 1), (M_MMAP_MAX, 0)):
        getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)(option, value)
    for line in sys.stdin:
        request, _, text = line.rstrip("\n").partition(" ")
        answer = (prepare if request == "prepare" else measure)(*text.split("\t"))
        print("=", json.dumps(answer), flush=True)
