"""Models of ids: encoders and decoders of text, a recurrent tagger and a recommender."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime.transformers.onnx_model import OnnxModel
from torch import Tensor, nn
from transformers import (
    DebertaV2Config,
    DebertaV2Model,
    DistilBertConfig,
    DistilBertModel,
    DynamicCache,
    GPT2Config,
    GPT2LMHeadModel,
    LlamaConfig,
    LlamaForCausalLM,
    T5Config,
    T5EncoderModel,
)

from .export import Feed, download, export, tokens

MINILM = "Xenova/all-MiniLM-L6-v2"


def text_encoder(folder: Path, net: nn.Module, batch: int, length: int, dynamo: bool) -> Feed:
    def forward(net: Any, ids: Tensor, mask: Tensor) -> Any:
        return net(input_ids=ids, attention_mask=mask).last_hidden_state

    feed = tokens(batch, length)
    open_axes = {name: {0: "batch", 1: "length"} for name in feed}
    return export(folder, net, feed, forward, dynamo=dynamo, open_axes=open_axes)


def distilbert(folder: Path) -> Feed:
    return text_encoder(folder, DistilBertModel(DistilBertConfig()), 8, 64, dynamo=True)


def t5_encoder(folder: Path) -> Feed:
    return text_encoder(folder, T5EncoderModel(T5Config()), 2, 128, dynamo=True)


def deberta(folder: Path) -> Feed:
    config = DebertaV2Config(
        **dict(vocab_size=8000, hidden_size=384, intermediate_size=1536, num_hidden_layers=4),
        **dict(num_attention_heads=6, relative_attention=True, position_buckets=256),
        **dict(pos_att_type=["p2c", "c2p"], share_att_key=True, position_biased_input=False),
        norm_rel_ebd="layer_norm",
    )
    return text_encoder(folder, DebertaV2Model(config), 2, 128, dynamo=False)


def lstm_tagger(folder: Path) -> Feed:
    net: Any = nn.Module()
    net.words, net.tags = nn.Embedding(8000, 128), nn.Linear(512, 17)
    net.lstm = nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True)

    def forward(net: Any, ids: Tensor) -> Any:
        return net.tags(net.lstm(net.words(ids))[0]).log_softmax(-1)

    feed, open_axes = {"ids": tokens(1, 64)["input_ids"]}, {"ids": {0: "batch", 1: "length"}}
    return export(folder, net, feed, forward, dynamo=False, open_axes=open_axes)


def llama_step(folder: Path) -> Feed:
    """One token after 255, with grouped queries."""
    layers, past = 6, 255
    config = LlamaConfig(
        **dict(vocab_size=16000, hidden_size=576, intermediate_size=1536, num_hidden_layers=layers),
        **dict(num_attention_heads=9, num_key_value_heads=3),
    )

    def forward(net: Any, ids: Tensor, mask: Tensor, *cached: Tensor) -> Any:
        cache = DynamicCache()
        for i in range(layers):
            cache.update(cached[2 * i], cached[2 * i + 1], i)
        logits = net(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    feed = {"input_ids": np.array([[1234]]), "attention_mask": np.ones((1, past + 1), np.int64)}
    open_axes = {"attention_mask": {1: "total"}}
    for name in (f"{kind}{i}" for i in range(layers) for kind in ("keys", "values")):
        feed[name] = np.random.standard_normal((1, 3, past, 64)).astype(np.float32)
        open_axes[name] = {2: "past"}
    return export(folder, LlamaForCausalLM(config), feed, forward, dynamo=True, open_axes=open_axes)


def gpt2_prompt(folder: Path) -> Feed:
    config = GPT2Config(vocab_size=8000, n_embd=512, n_head=8, n_layer=4)
    net = GPT2LMHeadModel(config)

    def forward(net: Any, ids: Tensor) -> Any:
        return net(input_ids=ids, use_cache=False).logits

    feed, open_axes = {"ids": tokens(1, 37)["input_ids"]}, {"ids": {1: "length"}}
    return export(folder, net, feed, forward, dynamo=True, open_axes=open_axes)


def recommender(folder: Path) -> Feed:
    """Rows of many tables, their products in pairs, and small layers."""
    batch, tables, width = 256, 12, 32
    left, right = torch.triu_indices(tables + 1, tables + 1, 1)
    net: Any = nn.Module()
    net.tables = nn.ModuleList(nn.Embedding(20_000, width) for _ in range(tables))
    net.bottom = nn.Sequential(nn.Linear(13, 128), nn.ReLU(), nn.Linear(128, width), nn.ReLU())
    net.top = nn.Sequential(nn.Linear(width + len(left), 256), nn.ReLU(), nn.Linear(256, 1))

    def forward(net: Any, numbers: Tensor, ids: Tensor) -> Any:
        dense = net.bottom(numbers)
        rows = torch.stack([dense, *(t(ids[:, i]).mean(1) for i, t in enumerate(net.tables))], 1)
        pairs = (rows @ rows.transpose(1, 2))[:, left, right]
        return net.top(torch.cat([dense, pairs], 1)).sigmoid()

    numbers = np.random.standard_normal((batch, 13)).astype(np.float32)
    feed = {"numbers": numbers, "ids": np.random.randint(0, 20_000, (batch, tables, 4))}
    return export(folder, net, feed, forward, dynamo=False)


def minilm_feed() -> Feed:
    feed = tokens(1, 128)
    return feed | {"token_type_ids": 0 * feed["input_ids"]}


def minilm_f16(folder: Path) -> Feed:
    path = download(folder, MINILM, "onnx/model.onnx")
    model = OnnxModel(onnx.load(path))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(path))
    return minilm_feed()
