"""Models that encode speech, and models that synthesize it."""

from pathlib import Path

import numpy as np
from torch import Tensor, nn
from transformers import Wav2Vec2Config, Wav2Vec2Model, WhisperConfig, WhisperModel

from .export import Feed, download, export


def hidden_state(net: nn.Module, x: Tensor) -> Tensor:
    return net(x).last_hidden_state


def whisper_encoder(folder: Path) -> Feed:
    feed = {"mel": np.random.standard_normal((1, 80, 3000)).astype(np.float32)}
    return export(folder, WhisperModel(WhisperConfig()).encoder, feed, hidden_state, dynamo=True)


def wav2vec2(folder: Path) -> Feed:
    net = Wav2Vec2Model(Wav2Vec2Config(num_hidden_layers=2))
    feed = {"sound": np.random.standard_normal((1, 48000)).astype(np.float32)}
    open_axes = {"sound": {0: "batch", 1: "samples"}}
    return export(folder, net, feed, hidden_state, dynamo=False, open_axes=open_axes)


def piper(folder: Path) -> Feed:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    download(folder, "rhasspy/piper-voices", voice)
    ids = np.zeros((1, 61), np.int64)
    ids[0, ::2] = np.random.randint(14, 39, 31)
    no_noise = np.array([0, 1, 0], np.float32)
    return {"input": ids, "input_lengths": np.array([ids.size]), "scales": no_noise}


def kokoro(folder: Path) -> Feed:
    download(folder, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    ids = np.pad(np.random.randint(43, 69, (1, 12)), ((0, 0), (1, 1)))
    style = 0.1 * np.random.standard_normal((1, 256)).astype(np.float32)
    return {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}
