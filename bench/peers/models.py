#!/usr/bin/env python3
"""Times real models from the hub in PyTorch, JAX and ONNX Runtime.

    models.py PEER [WORKLOAD ...] [--threads N]

The command line and the rows are those of speed.py, with a `check` on which all must agree.

    gpt2_generate       128 greedy tokens after a prompt of 128; the check is the sum of their ids
    gpt2_first_token    from the start of a process to the token after a text; the check is its id
    minilm_16, _128     one text of so many tokens; the check is the mean magnitude of the result
    resnet18            one image of 224 by 224; the same check

The models are plain functions of the hub's weights, which spares the peers the imports and the
overhead of transformers and timm. All is float32. ONNX Runtime's files are made once, and kept in
~/.cache/tycho/bench.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from timing import timed, warm

GPT2, MINILM, RESNET = "openai-community/gpt2", "Xenova/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"
PROMPT = "The quick brown fox jumps over the lazy"
LAYERS, HEADS, HEAD = 12, 12, 64  # of GPT-2
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tycho" / "bench"


def hub_file(model, name):
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, name)
    return cached if isinstance(cached, str) else hf_hub_download(model, name)


def token_ids(count):
    return np.arange(count) * 7919 % 20000 + 1000


def gpt2(o, w, ids, positions, attend):
    """The id that follows. `attend(layer, q, k, v)` owns the cache."""
    norm = lambda x, name: o.layer_norm(x, w[name + ".weight"], w[name + ".bias"], 1e-5)
    dense = lambda x, name: o.dense(x, w[name + ".weight"], w[name + ".bias"])
    x = w["wte.weight"][ids] + w["wpe.weight"][positions]
    for i in range(LAYERS):
        qkv = dense(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn").reshape(1, -1, 3, HEADS, HEAD)
        mixed = attend(i, *(qkv[:, :, part].swapaxes(1, 2) for part in range(3)))
        x = x + dense(mixed.swapaxes(1, 2).reshape(-1, HEADS * HEAD), f"h.{i}.attn.c_proj")
        x = x + dense(o.gelu_tanh(dense(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")), f"h.{i}.mlp.c_proj")
    return o.linear(norm(x[-1:], "ln_f"), w["wte.weight"]).argmax(-1)


def minilm(o, w, ids, mask):
    norm = lambda x, name: o.layer_norm(x, w[name + ".LayerNorm.weight"], w[name + ".LayerNorm.bias"], 1e-12)
    dense = lambda x, name: o.dense(x, w[name + ".weight"], w[name + ".bias"])
    table = lambda name: w[f"embeddings.{name}_embeddings.weight"]
    x = norm(table("word")[ids] + table("position")[: len(ids)] + table("token_type")[0], "embeddings")
    for at in (f"encoder.layer.{i}." for i in range(6)):
        parts = (dense(x, at + "attention.self." + part) for part in ("query", "key", "value"))
        mixed = o.attention(*(part.reshape(1, -1, 12, 32).swapaxes(1, 2) for part in parts), mask)
        x = x + dense(mixed.swapaxes(1, 2).reshape(x.shape), at + "attention.output.dense")
        x = norm(x, at + "attention.output")
        x = norm(x + dense(o.gelu(dense(x, at + "intermediate.dense")), at + "output.dense"), at + "output")
    return x


def resnet(o, w, x):
    conv = lambda x, name, stride: o.conv(x, w[name + ".weight"], w[name + ".bias"], stride)
    x = o.max_pool(o.relu(conv(x, "conv1", 2)))
    for stage in range(1, 5):
        for i in range(2):
            block, stride = f"layer{stage}.{i}.", 2 if stage > 1 and i == 0 else 1
            y = conv(o.relu(conv(x, block + "conv1", stride)), block + "conv2", 1)
            x = o.relu(y + (conv(x, block + "downsample.0", 2) if stride == 2 else x))
    return o.linear(o.mean_pool(x), w["fc.weight"]) + w["fc.bias"]


def minilm_weights():
    """From the ONNX file, where a product's weight is named only by its node."""
    import onnx

    graph = onnx.load(hub_file(MINILM, "onnx/model.onnx")).graph
    w = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in w:
            w[".".join([*node.name.split("/")[1:-1], "weight"])] = w.pop(node.input[1])
    return w


def resnet_weights():
    """With each batch norm folded into its convolution."""
    from safetensors.numpy import load_file

    w = load_file(hub_file(RESNET, "model.safetensors"))
    folded = {name: w[name] for name in ("fc.weight", "fc.bias")}
    for norm in (name.removesuffix("running_var") for name in w if name.endswith("running_var")):
        conv = norm.replace("bn", "conv").replace("downsample.1", "downsample.0")
        scale = w[norm + "weight"] / np.sqrt(w[norm + "running_var"] + 1e-5)
        folded[conv + "weight"] = w[conv + "weight"] * scale[:, None, None, None]
        folded[conv + "bias"] = w[norm + "bias"] - w[norm + "running_mean"] * scale
    return folded


class Torch:
    def __init__(self, threads, compiled=False):
        import torch
        import torch.nn.functional as F

        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        self.torch, self.compiled = torch, compiled
        self.relu, self.gelu, self.linear = F.relu, F.gelu, F.linear
        self.attention = F.scaled_dot_product_attention
        self.gelu_tanh = lambda x: F.gelu(x, approximate="tanh")
        self.dense = lambda x, w, b: torch.addmm(b, x, w)
        self.layer_norm = lambda x, g, b, eps: F.layer_norm(x, tuple(map(int, g.shape)), g, b, eps)
        self.conv = lambda x, w, b, stride: F.conv2d(x, w, b, stride, int(w.shape[-1]) // 2)
        self.max_pool = lambda x: F.max_pool2d(x, 3, 2, 1)
        self.mean_pool = lambda x: x.mean((2, 3))

    def module(self, weights, fn):
        """`fn(weights, *inputs)`, with weights that the compiler may freeze and pack."""
        torch = self.torch

        class Model(torch.nn.Module):
            def forward(self, *inputs):
                return fn(dict(zip(weights, self.weights)), *inputs)

        model = Model().eval()
        model.weights = torch.nn.ParameterList(torch.nn.Parameter(x, False) for x in weights.values())
        return model

    def fastest(self, weights, fn):
        if not self.compiled:
            return lambda *inputs: fn(weights, *inputs)
        import torch._inductor.config

        torch._inductor.config.freezing = True
        return torch.compile(self.module(weights, fn), dynamic=False, options={"cpp_wrapper": True})

    def tensor(self, array):
        x = self.torch.tensor(array)
        return x.contiguous(memory_format=self.torch.channels_last) if x.ndim == 4 else x

    def inference(self, model, weights, *inputs):
        run = self.fastest({k: self.tensor(x) for k, x in weights.items()}, lambda *xs: model(self, *xs))
        tensors = [self.tensor(x) for x in inputs]
        return lambda: run(*tensors)

    def minilm(self, ids):
        return self.inference(minilm, minilm_weights(), ids, np.ones((1, len(ids)), bool))

    def resnet(self, image):
        return self.inference(resnet, resnet_weights(), image)

    def gpt2(self, path):
        from safetensors.torch import load_file

        torch = self.torch

        def step(w, ids, positions, *cache):
            """The cache is written in place. It comes as views that end at the new position."""

            def attend(layer, q, k, v):
                keys, values = cache[2 * layer : 2 * layer + 2]
                keys[:, :, positions], values[:, :, positions] = k, v
                return self.attention(q, keys, values, is_causal=len(ids) > 1)

            return gpt2(self, w, ids, positions, attend)

        def masked_step(w, ids, positions, *cache):
            """For the compiler, which wants fixed sizes and whole tensors to write to."""
            mask = torch.arange(cache[0].shape[2]) <= positions[:, None]

            def attend(layer, q, k, v):
                keys, values = cache[2 * layer : 2 * layer + 2]
                keys[:, :, positions], values[:, :, positions] = k, v
                return self.attention(q, keys, values, mask)

            return gpt2(self, w, ids, positions, attend)

        run = self.fastest(load_file(path), masked_step if self.compiled else step)

        def generate(prompt, count):
            cache = [torch.zeros(1, HEADS, len(prompt) + count, HEAD) for _ in range(2 * LAYERS)]
            ids, end, tokens = torch.tensor(prompt), 0, []
            for _ in range(count):
                end += len(ids)
                views = cache if self.compiled else [x[:, :, :end] for x in cache]
                ids = run(ids, torch.arange(end - len(ids), end), *views)
                tokens.append(ids.item())
            return tokens

        return generate


class Jax:
    def __init__(self, threads):
        import jax
        import jax.numpy as jnp

        self.jax, self.relu, self.gelu_tanh = jax, jax.nn.relu, jax.nn.gelu
        self.gelu = lambda x: jax.nn.gelu(x, approximate=False)
        self.linear = lambda x, w: jnp.einsum("ni,oi->no", x, w)
        self.dense = lambda x, w, b: x @ w + b
        self.layer_norm = lambda x, g, b, eps: jax.nn.standardize(x, epsilon=eps) * g + b
        self.attention = lambda q, k, v, mask: (
            jax.nn.softmax(jnp.where(mask, jnp.einsum("bhqd,bhkd->bhqk", q, k) * q.shape[-1] ** -0.5, -1e30)) @ v
        )
        self.conv = lambda x, w, b, stride: b + jax.lax.conv_general_dilated(
            x, w, (stride, stride), [(len(w) // 2,) * 2] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        self.max_pool = lambda x: jax.lax.reduce_window(
            x, -np.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)]
        )
        self.mean_pool = lambda x: x.mean((1, 2))

    def inference(self, model, *arguments):
        run, arrays = self.jax.jit(lambda *xs: model(self, *xs)), self.jax.device_put(arguments)
        return lambda: run(*arrays).block_until_ready()

    def minilm(self, ids):
        return self.inference(minilm, minilm_weights(), ids, np.ones((1, len(ids)), bool))

    def resnet(self, image):
        weights = {k: x.transpose(2, 3, 1, 0) if x.ndim == 4 else x for k, x in resnet_weights().items()}
        return self.inference(resnet, weights, image.transpose(0, 2, 3, 1))

    def gpt2(self, path):
        import jax.numpy as jnp
        from safetensors.numpy import load_file

        jax = self.jax
        weights = jax.device_put({k: x for k, x in load_file(path).items() if x.ndim < 4})

        def step(w, ids, start, cache):
            positions, cache = start + jnp.arange(len(ids)), list(cache)

            def attend(layer, q, *new):
                pair = zip(cache[layer], new)
                cache[layer] = tuple(jax.lax.dynamic_update_slice_in_dim(old, x, start, 2) for old, x in pair)
                mask = jnp.arange(cache[layer][0].shape[2]) <= positions[:, None]
                return self.attention(q, *cache[layer], mask)

            return gpt2(self, w, ids, positions, attend), cache

        run = jax.jit(step, donate_argnums=3)

        def generate(prompt, count):
            empty = lambda: jnp.zeros((1, HEADS, len(prompt) + count, HEAD))
            cache = [(empty(), empty()) for _ in range(LAYERS)]
            ids, start, tokens = jnp.array(prompt), 0, []
            for _ in range(count):
                (ids, cache), start = run(weights, ids, start, cache), start + len(ids)
                tokens.append(ids.item())
            return tokens

        return generate


class Ort:
    def __init__(self, threads):
        import onnxruntime

        self.ort, self.threads = onnxruntime, threads

    def session(self, path):
        options = self.ort.SessionOptions()
        options.intra_op_num_threads = self.threads
        return self.ort.InferenceSession(path, options)

    def inference(self, path, feed):
        session = self.session(path)
        return lambda: session.run(None, feed)[0]

    def kept(self, name, write):
        path = CACHE / f"{self.ort.__version__}-{name}.onnx"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            scratch = path.with_suffix(f".{os.getpid()}.onnx")
            write(str(scratch))
            scratch.rename(path)
        return str(path)

    def minilm(self, ids):
        """The hub's file as it is, or after ONNX Runtime's own optimiser: whichever is faster."""
        from onnxruntime.transformers.optimizer import optimize_model

        plain, ids = hub_file(MINILM, "onnx/model.onnx"), ids[None]
        fuse = lambda path: optimize_model(plain, "bert", 12, 384, opt_level=0).save_model_to_file(path)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        best = min(plain, self.kept("minilm", fuse), key=lambda path: warm(self.inference(path, feed)))
        return self.inference(best, feed)

    def resnet(self, image):
        def export(path):
            o = Torch(self.threads)
            weights = {k: o.torch.tensor(x) for k, x in resnet_weights().items()}
            model, examples = o.module(weights, lambda w, x: resnet(o, w, x)), (o.torch.tensor(image),)
            o.torch.onnx.export(model, examples, path, input_names=["x"], opset_version=20, dynamo=False)

        return self.inference(self.kept("resnet18", export), {"x": image})

    def gpt2(self, path):
        session = self.session(self.kept("gpt2", lambda target: write_gpt2(path, target)))

        def generate(prompt, count):
            binding, room = session.io_binding(), len(prompt) + count
            for i in range(2 * LAYERS):  # one buffer on both sides, so the cache is never copied
                cache = self.ort.OrtValue.ortvalue_from_numpy(np.zeros((1, HEADS, room, HEAD), np.float32))
                binding.bind_ortvalue_input(f"past{i}", cache)
                binding.bind_ortvalue_output(f"present{i}", cache)
            token = np.zeros((1, 1), np.int64)
            binding.bind_ortvalue_output("token", self.ort.OrtValue.ortvalue_from_numpy(token))
            ids, end, tokens = np.array([prompt]), 0, []
            for _ in range(count):
                end += ids.size
                feed = {"ids": ids, "positions": np.arange(end - ids.size, end)[None]}
                feed |= {"last": np.array([end - 1], np.int32), "total": np.array([end], np.int32)}
                for name, value in feed.items():
                    binding.bind_cpu_input(name, value)
                session.run_with_iobinding(binding)
                ids = token.copy()
                tokens.append(ids.item())
            return tokens

        return generate


def write_gpt2(source, target):
    """GPT-2 in the fused ops that ONNX Runtime has for language models."""
    from onnx import TensorProto, helper, numpy_helper, save
    from safetensors.numpy import load_file

    w = {k: x for k, x in load_file(source).items() if x.ndim < 4} | {"end": np.array([-1])}
    w["head"], nodes = w["wte.weight"].T.copy(), []

    def op(kind, *inputs, outputs=None, **attributes):
        outputs = outputs or [f"v{len(nodes)}"]
        domain = "com.microsoft" if kind in ("GroupQueryAttention", "FastGelu") else ""
        nodes.append(helper.make_node(kind, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    norm = lambda x, name: op("LayerNormalization", x, name + ".weight", name + ".bias")
    dense = lambda x, name: op("Add", op("MatMul", x, name + ".weight"), name + ".bias")
    x = op("Add", op("Gather", "wte.weight", "ids"), op("Gather", "wpe.weight", "positions"))
    for i in range(LAYERS):
        qkv, k, v = dense(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn"), 2 * i, 2 * i + 1
        mixed = op(
            "GroupQueryAttention", qkv, "", "", f"past{k}", f"past{v}", "last", "total",
            outputs=[f"mixed{i}", f"present{k}", f"present{v}"], num_heads=HEADS, kv_num_heads=HEADS,
        )
        x = op("Add", x, dense(mixed, f"h.{i}.attn.c_proj"))
        hidden = op("MatMul", norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc.weight")
        x = op("Add", x, dense(op("FastGelu", hidden, f"h.{i}.mlp.c_fc.bias"), f"h.{i}.mlp.c_proj"))
    logits = op("MatMul", norm(op("Gather", x, "end", axis=1), "ln_f"), "head")
    op("ArgMax", logits, outputs=["token"], axis=2, keepdims=0)

    value = helper.make_tensor_value_info
    caches = lambda side: [value(f"{side}{i}", TensorProto.FLOAT, [1, HEADS, side, HEAD]) for i in range(2 * LAYERS)]
    inputs = [value(name, TensorProto.INT64, [1, "new"]) for name in ("ids", "positions")]
    inputs += [value(name, TensorProto.INT32, [1]) for name in ("last", "total")] + caches("past")
    outputs = [value("token", TensorProto.INT64, [1, 1]), *caches("present")]
    graph = helper.make_graph(nodes, "gpt2", inputs, outputs, [numpy_helper.from_array(x, k) for k, x in w.items()])
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    save(helper.make_model(graph, opset_imports=opsets, ir_version=10), target)


PEERS = {"torch": Torch, "torch-compile": lambda threads: Torch(threads, True), "jax": Jax, "ort": Ort}


# Each workload gives the seconds of a warm call and of the first, and its check.
def inference(call):
    first, result = timed(call)
    return warm(call), first, float(np.abs(np.asarray(result)).mean())


def gpt2_generate(name, threads):
    generate, prompt = PEERS[name](threads).gpt2(hub_file(GPT2, "model.safetensors")), token_ids(128).tolist()
    (first, tokens), *rest = (timed(lambda: generate(prompt, 128)) for _ in range(4))
    return statistics.median(seconds for seconds, _ in rest), first, sum(tokens)


def print_first_token(name, threads, weights, vocabulary):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(vocabulary)
    [token] = PEERS[name](threads).gpt2(weights)(tokenizer.encode(PROMPT).ids, 1)
    print(token, tokenizer.decode([token]), flush=True)


def gpt2_first_token(name, threads):
    if name == "torch-compile":  # which could only add to eager PyTorch's time
        return None
    files = [hub_file(GPT2, file) for file in ("model.safetensors", "tokenizer.json")]
    code = f"import models; models.print_first_token{(name, threads, *files)!r}"

    def once():
        start = time.perf_counter()
        with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parent, stdout=subprocess.PIPE) as child:
            line, seconds = child.stdout.readline(), time.perf_counter() - start
        if child.returncode:
            sys.exit(f"the process for the first token ended with {child.returncode}")
        return seconds, int(line.split()[0])

    (first, token), *rest = (once() for _ in range(4))
    return statistics.median(seconds for seconds, _ in rest), first, token


def resnet18(name, threads):
    image = (np.arange(3 * 224 * 224) * 7919 % 256 / 64 - 2).astype(np.float32)
    return inference(PEERS[name](threads).resnet(image.reshape(1, 3, 224, 224)))


WORKLOADS = {
    "gpt2_first_token": gpt2_first_token,
    "gpt2_generate": gpt2_generate,
    "gpt2_generate_bf16": lambda name, threads: None,  # only Tycho's, to set beside its gpt2_generate
    "minilm_16": lambda name, threads: inference(PEERS[name](threads).minilm(token_ids(16))),
    "minilm_128": lambda name, threads: inference(PEERS[name](threads).minilm(token_ids(128))),
    "resnet18": resnet18,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"{' '.join(unknown)} is not one of: {' '.join(WORKLOADS)}")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    for name in args.workloads:
        if figures := WORKLOADS[name](args.peer, args.threads):
            row = {"peer": args.peer, "workload": name, "threads": args.threads}
            print(json.dumps(row | dict(zip(("seconds", "first_call", "check"), figures))), flush=True)


if __name__ == "__main__":
    main()
