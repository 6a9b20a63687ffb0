"""Attention: the inputs, and the peers' side."""

from functools import partial

import torch.nn.functional as F

from .cases import ROUGH, Case, only, with_backward
from .inputs import Data, Shape, bf16, f32, mask


def attention(queries: Shape, keys: Shape, *more: Data, **options: bool) -> Case:
    fn = partial(F.scaled_dot_product_attention, **options)
    return only(fn, f32(*queries), f32(*keys), f32(*keys), *more)


def attention_bf16(queries: Shape, keys: Shape, **options: bool) -> Case:
    fn = partial(F.scaled_dot_product_attention, **options)
    return only(fn, bf16(*queries), bf16(*keys), bf16(*keys), **ROUGH)


CASES = with_backward(
    {
        "padding_mask": attention((8, 12, 128, 64), (8, 12, 128, 64), mask(8, 1, 1, 128)),
        "full_mask": attention((2, 8, 512, 64), (2, 8, 512, 64), mask(512, 512)),
        "causal_2048": attention((1, 4, 2048, 64), (1, 4, 2048, 64), is_causal=True),
        "windows_49": attention((64, 3, 49, 32), (64, 3, 49, 32)),
    }
) | {
    "full_2048": attention((1, 4, 2048, 128), (1, 4, 2048, 128)),
    "one_query": attention((1, 12, 1, 64), (1, 12, 2048, 64)),
    "one_query_shared": attention((1, 16, 1, 64), (1, 1, 2048, 64), enable_gqa=True),
    "one_query_bf16": attention_bf16((1, 12, 1, 64), (1, 12, 2048, 64)),
    "causal_bf16": attention_bf16((1, 8, 512, 64), (1, 8, 512, 64), is_causal=True),
}
