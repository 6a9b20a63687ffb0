"""The inputs of the sweep's cases, which reach both sides as files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Data:
    """A random tensor. Tycho gets those of the kind `index` with 1 added."""

    kind: str
    shape: Shape
    dtype: torch.dtype = torch.float32
    limit: int = 0

    def make(self, seed: int) -> torch.Tensor:
        torch.manual_seed(seed)
        if self.kind in ("index", "whole"):
            return torch.randint(self.limit, self.shape).to(self.dtype)
        if self.kind == "mask":
            return torch.rand(self.shape) < 0.5
        if self.kind == "unit":
            return (torch.rand(self.shape) * 0.98 + 0.01).to(self.dtype)
        x = torch.randn(self.shape)
        if self.kind == "definite":
            x = x @ x.mT / self.shape[-1] + torch.eye(self.shape[-1])
        return x.to(self.dtype)

    def path(self, folder: Path, seed: int) -> Path:
        sizes = "x".join(map(str, self.shape))
        path = folder / f"{self.kind}-{self.dtype}-{sizes}-{self.limit}-{seed}.input"
        if not path.exists():
            safetensors.torch.save_file({self.kind: self.make(seed)}, path)
        return path


@dataclass(frozen=True)
class File:
    """A file, of which a case gets the path. Without `write`, the case is to write it."""

    name: str
    write: Callable[[Path], object] | None = None

    def path(self, folder: Path, _seed: int) -> Path:
        path = folder / self.name
        if self.write and not path.exists():
            np.random.seed(0)
            self.write(path)
        return path


def normal(dtype: torch.dtype) -> Callable[..., Data]:
    return lambda *shape: Data("normal", shape, dtype)


f32, f64, f16, bf16 = map(normal, (torch.float32, torch.float64, torch.float16, torch.bfloat16))


def unit(*shape: int, dtype: torch.dtype = torch.float32) -> Data:
    return Data("unit", shape, dtype)


def mask(*shape: int) -> Data:
    return Data("mask", shape)


def definite(*shape: int, dtype: torch.dtype = torch.float32) -> Data:
    return Data("definite", shape, dtype)


def index(limit: int, *shape: int) -> Data:
    return Data("index", shape, torch.int64, limit)


def i64(*shape: int) -> Data:
    return Data("whole", shape, torch.int64, 1_000_000)


def u8(*shape: int) -> Data:
    return Data("whole", shape, torch.uint8, 256)


X, X64, XH, XB = (of(1024, 1024) for of in (f32, f64, f16, bf16))
UNIT, INTS, BYTES, MASK = (of(1024, 1024) for of in (unit, i64, u8, mask))
LONG, POINTS, CUBE, LOGITS = f32(1 << 20), f32(300_000, 3), f32(64, 128, 128), f32(32, 50257)
MAPS, VECTOR, PHOTO = f32(8, 64, 56, 56), f32(1024), u8(1080, 1920, 3)
TABLE, BIG, IDS = f32(50_000, 256), f32(4096, 4096), index(50_000, 8192)
