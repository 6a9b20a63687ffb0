"""Checks the samples' models against transformers, ONNX Runtime and timm.

Each side fetches the three models from the hub by itself, and starts from the text or the image.
"""

import argparse
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Otherwise onnx.py would be imported in the place of the package.
sys.path = [entry for entry in sys.path if Path(entry).resolve() != HERE]

import numpy as np
import onnxruntime
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer

GPT2, MINILM, RESNET = "openai-community/gpt2", "Xenova/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"
PROMPT = "In 1572, Tycho Brahe saw a new star in Cassiopeia, and he"
TEXTS = ["A cat sleeps.", "Où est le café? 東京 🙂", "", "The stars turn about the pole. " * 50]
# Height, width and channels: shrunk and enlarged, with odd margins, grey and with alpha.
IMAGES = [(480, 640, 3), (701, 333, 3), (500, 375, 3), (90, 131, 3), (235, 235, 1), (300, 302, 4)]


def ours(tycho, folder, command, model, *inputs):
    out = folder / f"{command}.npz"
    subprocess.run([tycho, HERE / "models.lua", command, model, out, *inputs], check=True)
    return np.load(out)


def within(tolerance, actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False, strict=True)
    return f"within {np.abs(actual - expected).max():.1e}"


def tokenizer_of(model):
    return Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))


def check_gpt2(tycho, folder):
    got = ours(tycho, folder, "gpt2", GPT2, PROMPT)
    prompt = tokenizer_of(GPT2).encode(PROMPT).ids
    np.testing.assert_array_equal(got["prompt"], prompt)
    model = transformers.GPT2LMHeadModel.from_pretrained(GPT2).eval()
    ids = torch.tensor([prompt])
    whole = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=50, do_sample=False)
    np.testing.assert_array_equal(got["tokens"], whole[0, len(prompt) :].numpy())
    # Logits reach -260, where transformers' own rounding in f32 takes half of the tolerance.
    single, double = (
        model.to(dtype)(whole[:, :-1]).logits[0, len(prompt) - 1 :].float().numpy()
        for dtype in (torch.float32, torch.float64)
    )
    return (
        f"the same {len(double)} greedy tokens; their logits {within(1e-3, got['logits'], single)} of its"
        f" run in f32, and {within(1e-3, got['logits'], double)} of that in f64"
    )


def check_minilm(tycho, folder):
    got = ours(tycho, folder, "minilm", MINILM, *TEXTS)
    tokenizer = tokenizer_of(MINILM)
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
    batch = tokenizer.encode_batch(TEXTS)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    feed = {name: np.array([getattr(text, field) for text in batch]) for name, field in fields.items()}
    states = onnxruntime.InferenceSession(hf_hub_download(MINILM, "onnx/model.onnx")).run(None, feed)[0]
    means = states.mean(1, where=feed["attention_mask"][..., None] == 1)
    expected = means / np.linalg.norm(means, axis=1, keepdims=True)
    return f"embeddings {within(1e-4, got['embeddings'], expected)}"


def draw(path, height, width, channels):
    """Waves under noise, which shows any fault of resampling."""
    rng = np.random.default_rng(height)
    y, x, c = np.ogrid[:height, :width, :channels]
    levels = 128 + 110 * np.sin(x / (9 + c) + np.cos(y / 23) * 3) + rng.normal(0, 30, (height, width, channels))
    Image.fromarray(levels.clip(0, 255).astype(np.uint8).squeeze()).save(path)
    return path


def check_resnet(tycho, folder):
    paths = [draw(folder / f"{i}.png", *shape) for i, shape in enumerate(IMAGES)]
    got = ours(tycho, folder, "resnet", RESNET, *paths)
    model = timm.create_model(f"hf-hub:{RESNET}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    logits = model(torch.stack([prepare(Image.open(path).convert("RGB")) for path in paths]))
    return f"logits {within(1e-3, got['logits'], logits.numpy())}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tycho", default="build/tycho", help="the command (%(default)s)")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    checks = [
        ("GPT-2", "transformers", check_gpt2),
        ("MiniLM", "onnxruntime", check_minilm),
        ("ResNet-18", "timm", check_resnet),
    ]
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        for model, peer, check in checks:
            name = f"{model} against {peer} {version(peer)}"
            try:
                print(f"ok    {name}: {check(options.tycho, Path(scratch))}", flush=True)
            except Exception as error:  # every check is reported, whichever fail
                print(f"FAIL  {name}: {error}", flush=True)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
