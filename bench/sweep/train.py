"""Training steps of layers, and optimizers: the inputs, and the peers' side."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .cases import ANY, Case, Function, only
from .inputs import Data, bf16, f32, index


def mean_square(y: Any) -> Tensor:
    return (y[0] if isinstance(y, tuple) else y).square().mean()


def train(build: Function, *inputs: Data, loss: Function = lambda m, x: mean_square(m(x))) -> Case:
    def prepare(*data: Tensor) -> Function:
        model = build()
        opt = torch.optim.Adam(model.parameters(), lr=1e-3)

        def step() -> Tensor:
            opt.zero_grad()
            value = loss(model, *data)
            value.backward()
            opt.step()
            return value

        return step

    return only(prepare, *inputs, tolerance=None)


def conv_norm(inputs: int, outputs: int, size: int, groups: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


def resnet_block() -> nn.Module:
    return nn.Sequential(conv_norm(64, 64, 3), nn.ReLU(), conv_norm(64, 64, 3))


def mobilenet_block() -> nn.Module:
    widen, spatial = conv_norm(32, 192, 1), conv_norm(192, 192, 3, groups=192)
    return nn.Sequential(widen, nn.ReLU6(), spatial, nn.ReLU6(), conv_norm(192, 32, 1))


def gated_block(m: nn.ModuleList, x: Tensor) -> Tensor:
    h = m[0](x)
    return mean_square(x + m[3](F.silu(m[1](h)) * m[2](h)))


def small_parameters(x: Tensor) -> list[nn.Parameter]:
    params = [nn.Parameter(row.clone()) for row in x]
    for p, row in zip(params, x):
        p.grad = row.clone()
    return params


def adamw(x: Tensor, **options: Any) -> Function:
    params = small_parameters(x)
    opt = torch.optim.AdamW(params, **options)
    return lambda: opt.step() or params[0]


def clip(x: Tensor) -> Function:
    params = small_parameters(x)
    return lambda: nn.utils.clip_grad_norm_(params, 1.0)


def inference(build: Function) -> Function:
    def prepare(x: Tensor) -> Function:
        model = build().eval().requires_grad_(False)
        return lambda: model(x)

    return prepare


CASES = {
    "lstm": train(lambda: nn.LSTM(128, 256, batch_first=True), f32(32, 50, 128)),
    "lstm_2_both_ways": train(
        lambda: nn.LSTM(32, 64, 2, batch_first=True, bidirectional=True), f32(16, 100, 32)
    ),
    "lstm_infer": only(
        inference(lambda: nn.LSTM(128, 256, batch_first=True)), f32(1, 200, 128), **ANY
    ),
    "gru": train(lambda: nn.GRU(128, 256, batch_first=True), f32(32, 50, 128)),
    "attention_dropout": train(
        lambda: nn.MultiheadAttention(256, 8, batch_first=True),
        f32(16, 128, 256),
        loss=lambda m, x: mean_square(x + F.dropout(m(x, x, x, need_weights=False)[0], 0.1)),
    ),
    "gated_block": train(
        lambda: nn.ModuleList(
            [nn.RMSNorm(256), nn.Linear(256, 704), nn.Linear(256, 704), nn.Linear(704, 256)]
        ),
        f32(1024, 256),
        loss=gated_block,
    ),
    "resnet_block": train(
        resnet_block, f32(16, 64, 32, 32), loss=lambda m, x: mean_square((x + m(x)).relu())
    ),
    "mobilenet_block": train(
        mobilenet_block, f32(16, 32, 28, 28), loss=lambda m, x: mean_square(x + m(x))
    ),
    "batch_norm_mlp": train(
        lambda: nn.Sequential(
            nn.Linear(64, 256),
            nn.BatchNorm1d(256),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(256, 1),
        ),
        f32(512, 64),
    ),
    "embedding_50k": train(
        lambda: nn.Sequential(nn.Embedding(50_000, 128), nn.Linear(128, 50_000)),
        index(50_000, 256),
        index(50_000, 256),
        loss=lambda m, x, y: F.cross_entropy(m(x), y),
    ),
    "mlp_bf16": train(
        lambda: nn.Sequential(nn.Linear(512, 1024), nn.GELU(), nn.Linear(1024, 512)).bfloat16(),
        bf16(256, 512),
    ),
    "adamw_200": only(partial(adamw, fused=True), f32(200, 1024), **ANY),
    "adamw_200_eager": only(adamw, f32(200, 1024), **ANY),
    "clip_grad_norm_200": only(clip, f32(200, 1024), **ANY),
}
