"""Models that encode speech, and models that synthesize it."""

from pathlib import Path
from typing import Any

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


def gru_recognizer(folder: Path) -> Feed:
    net: Any = nn.Module()
    net.front = nn.Sequential(nn.Conv1d(80, 192, 11, 2, 5), nn.BatchNorm1d(192), nn.Hardtanh(0, 20))
    net.gru, net.letters = nn.GRU(192, 320, 3, bidirectional=True), nn.Linear(640, 29)

    def forward(net: Any, mel: Tensor) -> Any:
        return net.letters(net.gru(net.front(mel).permute(2, 0, 1))[0]).log_softmax(-1)

    feed = {"mel": np.random.standard_normal((4, 80, 200)).astype(np.float32)}
    return export(folder, net, feed, forward, dynamo=False, open_axes={"mel": {2: "frames"}})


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
