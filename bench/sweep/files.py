"""Tables, tensor files, images and tokenizers: the inputs, and the peers' side."""

import re
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from huggingface_hub import hf_hub_download
from pandas import read_csv
from PIL import Image
from tokenizers import Tokenizer

from .cases import ROUGH, Case, Function
from .inputs import BIG, File, X


def write_csv(path: Path) -> None:
    block = np.random.randn(10_000, 10) * 100
    rows = "".join(",".join(f"{x:.5f}" for x in row) + "\n" for row in block)
    path.write_text(",".join("abcdefghij") + "\n" + rows * 51)


def sentences() -> list[str]:
    text = " ".join(topics.values())
    words = re.findall(r"[A-Za-z][a-z]*[,.]?", text)
    return [" ".join(words[i : i + 40]) for i in range(0, 40_000, 40)]


def write_text_csv(path: Path) -> None:
    path.write_text("text,label\n" + "".join(f'"{s}",1\n' for s in sentences()) * 40)


def write_photo(path: Path) -> None:
    """Waves and some noise, which compress about as a photograph does."""
    y, x = np.mgrid[:1080, :1920]
    waves = np.stack([np.sin(x / (30 + 9 * c)) * np.cos(y / (50 - 7 * c)) for c in range(3)], -1)
    pixels = 128 + 100 * waves + 4 * np.random.randn(*waves.shape)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def weights() -> dict[str, np.ndarray]:
    return {f"w{i}": np.random.randn(256, 512).astype(np.float32) for i in range(100)}


def tokenizer_file(model: str) -> File:
    def link(path: Path) -> None:
        path.symlink_to(hf_hub_download(model, "tokenizer.json"))

    return File(model.replace("/", "-") + ".json", link)


def pixels(path: str) -> np.ndarray:
    return np.asarray(Image.open(path))


def save_image(path: str, source: str, **options: Any) -> Function:
    image = Image.open(source).copy()
    return lambda: image.save(path, **options)


def tokenizer(path: str) -> Tokenizer:
    return Tokenizer.from_file(path)


def encode_batch(path: str, texts: str) -> Function:
    coder, lines = tokenizer(path), Path(texts).read_text().split("\n")
    coder.enable_padding()
    return lambda: np.array([each.ids for each in coder.encode_batch_fast(lines)])


def encode(path: str, texts: str) -> Function:
    coder, text = tokenizer(path), Path(texts).read_text()
    return lambda: np.array(coder.encode(text).ids)


def decode(path: str, texts: str) -> Function:
    coder = tokenizer(path)
    ids = coder.encode(Path(texts).read_text()).ids
    return lambda: len(coder.decode(ids))


def save_weights(save: Function, convert: Function = np.asarray) -> Function:
    def prepare(path: str, source: str) -> Function:
        tensors = {name: convert(x) for name, x in np.load(source).items()}
        return lambda: save(path, tensors)

    return prepare


def total(tensors: dict[str, Any]) -> Any:
    """Reads every element, so that a file which is only mapped gains nothing."""
    return sum(torch.as_tensor(x).sum() for x in tensors.values())


GPT2, BERT = map(tokenizer_file, ("openai-community/gpt2", "google-bert/bert-base-uncased"))
TEXTS = File("texts.txt", lambda path: path.write_text("\n".join(sentences())))
NPZ = File("in.npz", lambda path: np.savez(path, **weights()))
PHOTO_PNG, PHOTO_JPEG = File("in.png", write_photo), File("in.jpg", write_photo)

CASES = {
    "csv_50mb": Case(
        File("in.csv", write_csv),
        pandas=lambda path: read_csv(path, dtype=np.float32).to_numpy(),
    ),
    "csv_text": Case(
        File("text.csv", write_text_csv), pandas=lambda path: len(read_csv(path, dtype=str))
    ),
    "npy_load": Case(File("in.npy", lambda path: np.save(path, BIG.make(0))), numpy=np.load),
    "npy_save": Case(File("out.npy"), BIG, numpy=np.save),
    "npz_load": Case(NPZ, numpy=lambda path: dict(np.load(path))["w7"]),
    "npz_deflated_load": Case(
        File("deflated.npz", lambda path: np.savez_compressed(path, x=X.make(0))),
        numpy=lambda path: np.load(path)["x"],
    ),
    "npz_save": Case(
        File("out.npz"), NPZ, numpy=save_weights(lambda path, arrays: np.savez(path, **arrays))
    ),
    "safetensors_load": Case(
        File(
            "in.safetensors",
            lambda path: safetensors.numpy.save_file(weights(), path),
        ),
        safetensors=lambda path: total(safetensors.torch.load_file(path)),
    ),
    "safetensors_save": Case(
        File("out.safetensors"),
        NPZ,
        safetensors=save_weights(
            lambda path, tensors: safetensors.torch.save_file(tensors, path), torch.from_numpy
        ),
    ),
    "png_load": Case(PHOTO_PNG, pillow=pixels),
    "png_save": Case(File("out.png"), PHOTO_PNG, pillow=save_image),
    "jpeg_load": Case(PHOTO_JPEG, pillow=pixels, **ROUGH),
    "jpeg_save": Case(File("out.jpg"), PHOTO_PNG, pillow=partial(save_image, quality=90)),
    "bpe_load": Case(GPT2, tokenizers=lambda path: tokenizer(path).token_to_id("the")),
    "bpe_encode_batch": Case(GPT2, TEXTS, tokenizers=encode_batch),
    "bpe_encode": Case(GPT2, TEXTS, tokenizers=encode),
    "bpe_decode": Case(GPT2, TEXTS, tokenizers=decode),
    "wordpiece_load": Case(BERT, tokenizers=lambda path: tokenizer(path).token_to_id("the")),
    "wordpiece_encode_batch": Case(BERT, TEXTS, tokenizers=encode_batch),
}
