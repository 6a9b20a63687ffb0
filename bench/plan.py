"""What is measured: the workloads with their goals, sizes and arithmetic, and the sweeps."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf


@dataclass
class Workload:
    """`work(**sizes)` gives the operations of a call, and the floats that it must read or write.

    The operations are those of plain products, so a better algorithm can pass the peak. Where there
    are none, memory alone bounds the time.
    """

    goal: float
    work: Callable[..., tuple[int, int]]
    odd: dict[str, int]
    tenfold: dict[str, int]


def trained(flops: int, weights: int, inputs: int, first_layer: int = 0) -> tuple[int, int]:
    """No gradient goes to the data. Adam reads and writes each weight and its two moments."""
    return 3 * flops - first_layer, 6 * weights + inputs


def rows(arrays: int):
    return lambda batch=1024, width=1024: (0, arrays * batch * width)


def gemm(batch=1024, width=1024):
    return 2 * batch * width**2, (2 * batch + width) * width


def tiny_chain(batch=1, width=4):
    return 1000 * batch * width**2, (2 * batch + width) * width


def mlp_weights(width):
    return 784 * width + (width + 10) * (width // 2)


def mlp_infer(batch=1, width=256):
    return 2 * batch * mlp_weights(width), mlp_weights(width) + 784 * batch


def mlp_train(batch=64, width=256):
    weights = mlp_weights(width)
    return trained(2 * batch * weights, weights, 784 * batch, 2 * batch * 784 * width)


def blocks(layers, batch, time, width):
    """Causal attention needs half of its two products."""
    weights = layers * 12 * width**2
    return 2 * batch * time * (weights + layers * time * width), weights


def transformer_infer(batch=1, time=128, width=384):
    flops, weights = blocks(6, batch, time, width)
    return flops, weights + 2 * batch * time * width


def gpt_train(batch=16, time=64, width=128):
    flops, weights = blocks(4, batch, time, width)
    return trained(flops + 512 * batch * time * width, weights + (512 + time) * width, batch * time)


def cnn_train(batch=64, side=28, width=32):
    weights = [9 * width, 18 * width**2, 20 * width * (side // 4) ** 2]
    flops = [2 * batch * w * uses for w, uses in zip(weights, [side**2, (side // 2) ** 2, 1])]
    return trained(sum(flops), sum(weights), batch * side**2, flops[0])


def rnn_train(batch=16, time=100, width=64):
    weights, steps = (32 + width) * width, batch * time
    return trained(2 * steps * weights, weights, 32 * steps, 64 * steps * width)


def forces_train(batch=4, atoms=32, width=16):
    """The forces cost twice the energy."""
    pair, atom = width + 2 * width**2, 8 * width**2 + 4 * width
    return trained(4 * batch * atoms * (atoms * pair + atom), pair + atom, 6 * batch * atoms)


ODD_MATRIX = dict(batch=1021, width=999)
WORKLOADS = {
    "gemm": Workload(1.0, gemm, ODD_MATRIX, dict(batch=10240)),
    "softmax": Workload(1.1, rows(2), ODD_MATRIX, dict(batch=10240)),
    "layer_norm": Workload(1.1, rows(2), ODD_MATRIX, dict(batch=10240)),
    "pointwise": Workload(1.2, rows(3), ODD_MATRIX, dict(batch=10240)),
    "mlp_infer": Workload(1.3, mlp_infer, dict(batch=3, width=251), dict(batch=10)),
    "transformer_infer": Workload(
        1.2, transformer_infer, dict(time=113, width=348), dict(batch=10, time=1280)
    ),
    "tiny_chain": Workload(3, tiny_chain, dict(batch=3, width=5), dict(batch=10)),
    "mlp_train": Workload(1.5, mlp_train, dict(batch=61, width=251), dict(batch=640)),
    "cnn_train": Workload(2, cnn_train, dict(batch=61, side=31, width=27), dict(batch=640)),
    "gpt_train": Workload(
        1.7, gpt_train, dict(batch=13, time=67, width=124), dict(batch=160, time=640)
    ),
    "rnn_train": Workload(
        2.5, rnn_train, dict(batch=13, time=97, width=67), dict(batch=160, time=1000)
    ),
    "forces_train": Workload(2, forces_train, dict(batch=3, atoms=37, width=15), dict(batch=40)),
}

MODELS = [
    "gpt2_generate", "gpt2_generate_bf16", "minilm_16", "minilm_128", "resnet18", "gpt2_first_token",
]
PROGRAMS = ["chain", "wide", "variables", "loops"]

FAMILIES = [
    "elementwise", "dtypes", "reduce", "order", "index", "shape", "random", "network", "algebra",
    "linalg", "conv", "attention", "train", "lua", "files",
]


def sweep_floor(case: str, peer_seconds: float) -> float | None:
    """The least ratio of a case. Products, convolutions and attention have no kernels for bf16."""
    if "bf16" in case and case.split(".")[0] in ["algebra", "conv", "attention"]:
        return None
    return round(peer_seconds / 5e-6, 3) if peer_seconds < 2e-6 else 0.7


# By the file of bench/zoo that makes them.
ZOO = {
    "vision": [
        "resnet50", "mobilenet_v2", "mobilenet_v3", "efficientnet_b0", "convnext_tiny",
        "densenet121", "shufflenet_v2", "regnet_y", "vit_small", "swin_t", "unet", "deeplabv3",
        "yolo", "ssdlite", "conv3d", "googlenet", "resnet18_batch", "mobilevit", "upscaler",
    ],
    "text": [
        "distilbert", "t5_encoder", "deberta", "lstm_tagger", "llama_step", "minilm_f16",
        "gpt2_prompt", "recommender",
    ],
    "speech": ["whisper_encoder", "wav2vec2", "piper", "kokoro", "gru_recognizer"],
    "quantized": ["minilm_int8", "minilm_q4", "resnet50_qdq", "mobilenet_v2_qdq"],
}
ZOO_FAMILY = {name: family for family, names in ZOO.items() for name in names}
# The goal for the geometric mean was set without these.
ZOO_FURTHER = [
    "googlenet", "resnet18_batch", "mobilevit", "upscaler", "gpt2_prompt", "recommender",
    "gru_recognizer",
]
ZOO_REFUSED = ["minilm_q4"]  # Tycho has no weights of 4 bits
# Without its optimizer, ONNX Runtime differs from itself by 0.04 in 8 bits, and by 0.5 in kokoro.
ZOO_TOLERANCES = dict.fromkeys(ZOO["quantized"], 0.1) | {"minilm_f16": 1e-2, "kokoro": inf}

# batch, m, n, k
PRODUCTS = {
    "square": [(1, 32, 32, 32), (1, 128, 128, 128), (1, 512, 512, 512), (1, 1024, 1024, 1024)],
    "thin": [(1, 1, 1024, 1024), (1, 4, 1024, 1024), (1, 16, 3072, 768), (1, 1024, 1024, 4)],
    "tall": [(1, 4096, 1, 256), (1, 4096, 8, 256), (1, 16384, 32, 16)],
    "deep": [(1, 16, 32, 16384), (1, 128, 128, 4096)],
    "uneven": [(1, 33, 17, 65), (1, 127, 255, 129), (1, 509, 769, 383)],
    "batched": [(256, 8, 8, 8), (64, 64, 64, 32), (12, 113, 29, 113)],
}

SPARSE_PRODUCTS = ["csr_vector", "csr_dense", "coo_dense", "dense_csr", "masked"]
SPARSE_SIZES = [dict(size=4096, entries=40, width=64), dict(size=50021, entries=7, width=33)]
