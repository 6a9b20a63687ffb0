"""What the makers of models share. A maker writes FOLDER/model.onnx, and returns a feed."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

Feed = dict[str, np.ndarray]


def image(size: int = 224, channels: int = 3, batch: int = 1) -> np.ndarray:
    return np.random.standard_normal((batch, channels, size, size)).astype(np.float32)


def tokens(batch: int, length: int) -> Feed:
    """Ids and a mask, of rows that are padded to the first one's length."""
    lengths = np.linspace(length, length // 3, batch).astype(np.int64)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {"input_ids": np.random.randint(1000, 8000, mask.shape) * mask, "attention_mask": mask}


def settle(net: nn.Module, call: Callable[[], object]) -> None:
    """Makes fresh weights act like trained ones: no layer is switched off by a scale of zero, and
    batch norms hold the statistics of what reaches them."""
    with torch.no_grad():
        for weight in net.parameters():
            if weight.ndim == 1:
                weight += 0.1 * torch.randn_like(weight)
        net.eval()
        norms = [m for m in net.modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)]
        for norm in norms:
            norm.momentum = 1.0
            norm.train()
        if norms:
            call()
        for norm in norms:
            norm.running_var += 0.1 * norm.running_var.mean()
        net.eval()


def export(
    folder: Path,
    net: nn.Module,
    feed: Feed,
    forward: Callable[..., Any] | None = None,
    *,
    dynamo: bool,
    open_axes: dict[str, dict[int, str]] | None = None,
    exercise: Callable[[], object] | None = None,
) -> Feed:
    """Exports forward(net, *inputs). open_axes is {input: {axis: name}}."""

    class Wrapped(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = net

        def forward(self, *inputs: Tensor) -> Any:
            return forward(self.net, *inputs) if forward else self.net(*inputs)

    wrapped, inputs = Wrapped().eval(), tuple(map(torch.from_numpy, feed.values()))
    settle(net, exercise or (lambda: wrapped(*inputs)))
    options: dict[str, Any] = {"dynamic_axes": open_axes, "opset_version": 17}
    if dynamo:
        options = {"external_data": False, "verbose": False}
        if open_axes:
            options["dynamic_shapes"] = (tuple(open_axes.get(name) for name in feed),)
    with torch.no_grad():
        path = folder / "model.onnx"
        torch.onnx.export(wrapped, inputs, path, input_names=list(feed), dynamo=dynamo, **options)
    return feed


def download(folder: Path, repository: str, path: str) -> Path:
    return shutil.copyfile(hf_hub_download(repository, path), folder / "model.onnx")
