#!/usr/bin/env python3
"""Times the benchmark workloads in PyTorch, JAX and ONNX Runtime.

    speed.py PEER [WORKLOAD ...] [--threads N] [--gpu]

PEER is torch, torch-compile, jax or ort. Prints one JSON line a workload: the median seconds of
one warm call, and the seconds of the first call (tracing and compiling included). All data is
float32. The model functions below define the workloads. With --gpu, PyTorch and JAX run on CUDA
as bench/device.lua does: without TF32, the inputs stay there, and each call waits for its result.
"""

import argparse
import io
import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from timing import seconds, warm

rng = np.random.default_rng(0)


def normal(*shape: int, scale: float = 1.0) -> np.ndarray:
    return (rng.standard_normal(shape) * scale).astype(np.float32)


def dense(n_in: int, n_out: int) -> list[np.ndarray]:
    return [normal(n_in, n_out, scale=n_in**-0.5), np.zeros(n_out, np.float32)]


def labels(classes: int, *shape: int) -> np.ndarray:
    return rng.integers(0, classes, shape)


@dataclass
class Workload:
    """fn(ops, params, *inputs). A training workload returns the loss, and Adam updates params."""

    fn: Callable[..., Any]
    params: list[np.ndarray]
    inputs: list[np.ndarray]
    train: bool = False


def tiny_chain(o, p, x):
    for _ in range(500):
        x = o.tanh(x @ p[0])
    return x


def pointwise(o, p, a, b):
    z = a * b + a
    return 0.5 * z * (1 + o.tanh(0.7978845608 * (z + 0.044715 * z * z * z))) - b


def mlp(o, p, x):
    return o.relu(o.relu(x @ p[0] + p[1]) @ p[2] + p[3]) @ p[4] + p[5]


def cnn(o, p, x, y):
    h = o.max_pool(o.relu(o.conv(x, p[0], p[1])))
    h = o.max_pool(o.relu(o.conv(h, p[2], p[3])))
    return o.cross_entropy(h.reshape(x.shape[0], -1) @ p[4] + p[5], y)


def blocks(o, p, h, heads):
    b, t, d = h.shape
    for i in range(0, len(p), 12):
        g1, b1, wq, bq, wo, bo, g2, b2, w1, c1, w2, c2 = p[i : i + 12]
        qkv = (o.layer_norm(h, g1, b1) @ wq + bq).reshape(b, t, 3, heads, d // heads)
        mixed = o.causal_attention(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2])
        h = h + mixed.reshape(b, t, d) @ wo + bo
        h = h + o.gelu(o.layer_norm(h, g2, b2) @ w1 + c1) @ w2 + c2
    return h


def block_params(layers: int, d: int) -> list[np.ndarray]:
    out: list[np.ndarray] = []
    for _ in range(layers):
        out += [np.ones(d, np.float32), np.zeros(d, np.float32), *dense(d, 3 * d), *dense(d, d)]
        out += [np.ones(d, np.float32), np.zeros(d, np.float32), *dense(d, 4 * d), *dense(4 * d, d)]
    return out


def gpt(o, p, ids, y):
    h = blocks(o, p[3:], p[0][ids] + p[1], heads=4)
    return o.cross_entropy((h @ p[2]).reshape(-1, 256), y.reshape(-1))


def rnn(o, p, xs, h, y):
    h = o.fold(lambda h, x: o.tanh(x @ p[0] + h @ p[2] + p[1]), h, xs)
    return o.cross_entropy(h @ p[4] + p[5], y)


def forces(o, p, pos, target):
    def energy(r):
        d = r[:, :, None, :] - r[:, None, :, :]
        s = 1 / o.sqrt((d * d).sum(-1) + 1)
        g = o.tanh(o.tanh(s[..., None] @ p[0] + p[1]) @ p[2] + p[3])
        return (o.tanh((g * s[..., None]).sum(2) @ p[4] + p[5]) @ p[6]).sum()

    miss = -o.grad(energy)(pos) - target
    return (miss * miss).mean()


def mlp_params(width: int) -> list[np.ndarray]:
    return dense(784, width) + dense(width, width // 2) + dense(width // 2, 10)


# The arguments are the sizes that bench/plan.py varies.
WORKLOADS: dict[str, Callable[..., Workload]] = {
    "tiny_chain": lambda batch=1, width=4: Workload(
        tiny_chain, [normal(width, width)], [normal(batch, width)]
    ),
    "gemm": lambda batch=1024, width=1024: Workload(
        lambda o, p, a, b: a @ b, [], [normal(batch, width), normal(width, width)]
    ),
    "pointwise": lambda batch=1024, width=1024: Workload(
        pointwise, [], [normal(batch, width), normal(batch, width)]
    ),
    "softmax": lambda batch=1024, width=1024: Workload(
        lambda o, p, x: o.softmax(x), [], [normal(batch, width)]
    ),
    "layer_norm": lambda batch=1024, width=1024: Workload(
        lambda o, p, x: o.layer_norm(x, p[0], p[1]),
        [normal(width), normal(width)], [normal(batch, width)],
    ),
    "mlp_infer": lambda batch=1, width=256: Workload(mlp, mlp_params(width), [normal(batch, 784)]),
    "transformer_infer": lambda batch=1, time=128, width=384: Workload(
        lambda o, p, h: blocks(o, p, h, heads=12),
        block_params(6, width), [normal(batch, time, width)],
    ),
    "mlp_train": lambda batch=64, width=256: Workload(
        lambda o, p, x, y: o.cross_entropy(mlp(o, p, x), y),
        mlp_params(width), [normal(batch, 784), labels(10, batch)], train=True,
    ),
    "cnn_train": lambda batch=64, side=28, width=32: Workload(
        cnn,
        [normal(width, 1, 3, 3, scale=0.3), normal(width)]
        + [normal(2 * width, width, 3, 3, scale=0.06), normal(2 * width)]
        + dense(2 * width * (side // 4) ** 2, 10),
        [normal(batch, 1, side, side), labels(10, batch)], train=True,
    ),
    "gpt_train": lambda batch=16, time=64, width=128: Workload(
        gpt,
        [normal(256, width, scale=0.02), normal(time, width, scale=0.02), dense(width, 256)[0]]
        + block_params(4, width),
        [labels(256, batch, time), labels(256, batch, time)], train=True,
    ),
    "rnn_train": lambda batch=16, time=100, width=64: Workload(
        rnn, dense(32, width) + dense(width, width) + dense(width, 10),
        [normal(time, batch, 32), np.zeros((batch, width), np.float32), labels(10, batch)],
        train=True,
    ),
    "forces_train": lambda batch=4, atoms=32, width=16: Workload(
        forces,
        dense(1, width) + dense(width, 2 * width) + dense(2 * width, 4 * width)
        + [dense(4 * width, 1)[0]],
        [normal(batch, atoms, 3), normal(batch, atoms, 3)], train=True,
    ),
}


def torch_ops():
    import torch
    import torch.nn.functional as F

    class Ops:
        tanh, relu, sqrt, cross_entropy = torch.tanh, torch.relu, torch.sqrt, F.cross_entropy
        grad = torch.func.grad
        softmax = lambda x: torch.softmax(x, -1)
        gelu = lambda x: F.gelu(x, approximate="tanh")
        layer_norm = lambda x, g, b: F.layer_norm(x, g.shape, g, b)
        conv = lambda x, w, b: F.conv2d(x, w, b, padding=1)
        max_pool = lambda x: F.max_pool2d(x, 2)

        def causal_attention(*qkv):
            heads_first = [t.transpose(1, 2) for t in qkv]
            return F.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(1, 2)

        def fold(step, h, xs):
            for x in xs:
                h = step(h, x)
            return h

    return Ops


def torch_call(w: Workload, threads: int, compiled: bool = False) -> Callable[[], Any]:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(w.train)
    ops = torch_ops()
    params = [torch.tensor(p, requires_grad=w.train) for p in w.params]
    inputs = [torch.tensor(x) for x in w.inputs]
    if compiled:
        torch.compiler.reset()
    fn = torch.compile(w.fn) if compiled else w.fn
    if not w.train:
        return lambda: fn(ops, params, *inputs)
    adam = torch.optim.Adam(params, lr=1e-3, fused=True)

    def step():
        adam.zero_grad()
        loss = fn(ops, params, *inputs)
        loss.backward()
        adam.step()
        return loss

    return step


def jax_call(w: Workload, threads: int) -> Callable[[], Any]:
    import jax
    import jax.numpy as jnp

    class Ops:
        tanh, relu, sqrt, grad = jnp.tanh, jax.nn.relu, jnp.sqrt, jax.grad
        softmax, gelu = jax.nn.softmax, jax.nn.gelu
        layer_norm = lambda x, g, b: jax.nn.standardize(x, epsilon=1e-5) * g + b
        conv = lambda x, k, b: jax.lax.conv(x, k, (1, 1), "SAME") + b[:, None, None]
        max_pool = lambda x: jax.lax.reduce_window(
            x, -math.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"
        )
        cross_entropy = lambda z, y: -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], 1).mean()
        causal_attention = lambda *qkv: jax.nn.dot_product_attention(*qkv, is_causal=True)
        fold = lambda step, h, xs: jax.lax.scan(lambda h, x: (step(h, x), None), h, xs)[0]

    params, inputs = [jnp.array(p) for p in w.params], [jnp.array(x) for x in w.inputs]
    if not w.train:
        fn = jax.jit(lambda p, *xs: w.fn(Ops, p, *xs))
        return lambda: fn(params, *inputs).block_until_ready()

    def adam(state, *xs):
        p, m, v, t = state
        g = jax.grad(lambda p: w.fn(Ops, p, *xs))(p)
        m = [0.9 * a + 0.1 * b for a, b in zip(m, g)]
        v = [0.999 * a + 0.001 * b * b for a, b in zip(v, g)]
        rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        return [a - rate * b / (jnp.sqrt(c) + 1e-8) for a, b, c in zip(p, m, v)], m, v, t + 1

    update = jax.jit(adam, donate_argnums=0)
    zeros = lambda: [jnp.zeros_like(p) for p in params]
    state = (params, zeros(), zeros(), jnp.float32(1))

    def step():
        nonlocal state
        state = update(state, *inputs)
        state[3].block_until_ready()

    return step


def ort_call(w: Workload, threads: int) -> Callable[[], Any] | None:
    if w.train:
        return None
    import onnxruntime
    import torch

    ops, params = torch_ops(), [torch.tensor(p) for p in w.params]

    class Model(torch.nn.Module):
        def forward(self, *xs):
            return w.fn(ops, params, *xs)

    model, names = io.BytesIO(), [f"x{i}" for i in range(len(w.inputs))]
    examples = tuple(torch.tensor(x) for x in w.inputs)
    torch.onnx.export(Model(), examples, model, input_names=names, opset_version=20, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.getvalue(), options)
    feed = dict(zip(names, w.inputs))
    return lambda: session.run(None, feed)


PEERS = {
    "torch": torch_call,
    "torch-compile": lambda w, threads: torch_call(w, threads, compiled=True),
    "jax": jax_call,
    "ort": ort_call,
}


def gpu_call(peer: str, w: Workload, threads: int) -> Callable[[], Any]:
    if peer == "jax":
        import jax

        jax.config.update("jax_platforms", "cuda")
        jax.config.update("jax_default_matmul_precision", "highest")
        return jax_call(w, threads)
    import torch

    torch.backends.cudnn.allow_tf32 = False
    with torch.device("cuda"):
        call = PEERS[peer](w, threads)
    return lambda: call().flatten()[0].item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--gpu", action="store_true")
    args = parser.parse_args()
    if args.gpu and args.peer == "ort":
        parser.error("--gpu is for PyTorch and JAX")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    for name in args.workloads:
        w = WORKLOADS[name]()
        call = gpu_call(args.peer, w, args.threads) if args.gpu else PEERS[args.peer](w, args.threads)
        if call is None:
            continue
        first = seconds(call)
        row = {"peer": args.peer, "workload": name, "threads": args.threads}
        print(json.dumps(row | {"seconds": warm(call), "first_call": first}), flush=True)


if __name__ == "__main__":
    main()
