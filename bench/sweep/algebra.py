"""Products and einsum: the inputs, and the peers' side."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F

from .cases import ROUGH, Case, both, only, op
from .inputs import BIG, LONG, VECTOR, XB, Data, X, bf16, f16, f32, f64, i64


def einsum(spec: str, *inputs: Data) -> Case:
    return op(partial(torch.einsum, spec), partial(np.einsum, spec, optimize=True), *inputs)


CASES = {
    "batched_3x3_f64": both(lambda a, b: a @ b, f64(20_000, 3, 3), f64(20_000, 3, 3)),
    "matmul_f64": both(lambda a, b: a @ b, f64(512, 512), f64(512, 512)),
    "matmul_bf16": only(torch.matmul, XB, XB, **ROUGH),
    "matmul_f16": only(torch.matmul, f16(256, 256), f16(256, 256), **ROUGH),
    "matmul_i64": both(lambda a, b: a @ b, i64(256, 256), i64(256, 256)),
    "matvec": both(lambda a, b: a @ b, BIG, f32(4096)),
    "linear_bf16_1": only(F.linear, bf16(1, 2048), bf16(2048, 2048), **ROUGH),
    "linear_bf16_16": only(F.linear, bf16(16, 2048), bf16(2048, 2048), **ROUGH),
    "dot": both(lambda a, b: a @ b, LONG, LONG),
    "gram": both(lambda x: x.T @ x, f32(100_000, 32)),
    "batched_3x3": both(lambda a, b: a @ b, f32(50_000, 3, 3), f32(50_000, 3, 3)),
    "batched_64x64": both(lambda a, b: a @ b, f32(96, 64, 64), f32(96, 64, 64)),
    "einsum_scores": einsum("bqhd,bkhd->bhqk", f32(8, 128, 8, 64), f32(8, 128, 8, 64)),
    "einsum_row_dots": einsum("ij,ij->i", X, X),
    "einsum_outer": einsum("i,j->ij", VECTOR, VECTOR),
    "einsum_chain": einsum("ij,jk,k->i", f32(512, 512), f32(512, 512), f32(512)),
}
