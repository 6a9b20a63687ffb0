"""A peer's side of the turns that bench/turns.py describes: serve.py PEER THREADS."""

import importlib.metadata
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import speed
from timing import seconds

PACKAGES = {"torch": "torch", "torch-compile": "torch", "jax": "jax", "ort": "onnxruntime"}


def sparse(threads: int, product: str, size: int, entries: int, width: int) -> Callable[[], Any]:
    """PyTorch's products. A row has one entry in each of `entries` equal stretches."""
    import torch

    torch.set_num_threads(threads)
    stretch, count = size // entries, size * entries
    columns = (torch.arange(entries) * stretch + torch.randint(stretch, (size, entries))).flatten()
    offsets = torch.arange(0, count + 1, entries)
    csr = torch.sparse_csr_tensor(offsets, columns, torch.randn(count), (size, size))
    coo, vector = csr.to_sparse_coo(), torch.randn(size)
    tall, wide = torch.randn(size, width), torch.randn(width, size)
    return {
        "csr_vector": lambda: csr @ vector,
        "csr_dense": lambda: csr @ tall,
        "coo_dense": lambda: coo @ tall,
        "dense_csr": lambda: wide @ csr,
        "masked": lambda: torch.sparse.sampled_addmm(csr, tall, wide, beta=0),
    }[product]


def settings(text: str) -> tuple[str, dict[str, Any]]:
    name, *words = text.split()
    pairs = (word.split("=") for word in words)
    return name, {key: int(value) if value.isdigit() else value for key, value in pairs}


class Server:
    def __init__(self, peer: str, threads: int):
        self.peer, self.threads, self.call = peer, threads, None

    def workload(self, text: str) -> speed.Workload:
        name, sizes = settings(text)
        speed.rng = np.random.default_rng(0)  # the same data whatever ran before
        workload = speed.WORKLOADS[name](**sizes)
        self.call = speed.PEERS[self.peer](workload, self.threads)
        return workload

    def load(self, text: str) -> str:
        name, sizes = settings(text)
        if name == "sparse":
            self.call = sparse(self.threads, **sizes)
        else:
            self.workload(text)
        if self.call is None:
            return "none"
        seconds(self.call, 3)
        return "ready"

    def time(self, text: str) -> float:
        return seconds(self.call, int(text))

    def save(self, text: str) -> str:
        case, path = text.split(" in ", 1)
        workload = self.workload(case)
        results = [self.call().detach().numpy() for _ in range(3)]
        groups = {"p": workload.params, "x": workload.inputs, "y": results}
        np.savez(path, **{f"{k}{i}": x for k in groups for i, x in enumerate(groups[k], 1)})
        return "saved"

    def name(self, _: str) -> str:
        return f"{self.peer} {importlib.metadata.version(PACKAGES[self.peer])}"


if __name__ == "__main__":
    server = Server(sys.argv[1], int(sys.argv[2]))
    for line in sys.stdin:
        request, _, text = line.strip().partition(" ")
        print("=", getattr(server, request)(text), flush=True)
