"""Classifiers of images, and models that segment them or detect objects."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
from torch import Tensor, nn
from torchvision.models.detection import ssdlite320_mobilenet_v3_large
from torchvision.models.segmentation import deeplabv3_mobilenet_v3_large

from .export import Feed, export, image


def classifier(
    folder: Path, create: Callable[[], nn.Module], dynamo: bool = False, open_batch: bool = False
) -> Feed:
    # The dynamo exporter takes a size of 1 to be fixed.
    example = {"x": image(batch=2 if open_batch else 1)}
    open_axes = {"x": {0: "batch"}} if open_batch else None
    export(folder, create(), example, dynamo=dynamo, open_axes=open_axes)
    return {"x": image()}


def from_torchvision(name: str, **options: Any) -> Callable[[Path], Feed]:
    return partial(classifier, create=partial(torchvision.models.get_model, name), **options)


def from_timm(name: str, **options: Any) -> Callable[[Path], Feed]:
    return partial(classifier, create=partial(timm.create_model, name), **options)


resnet50 = from_torchvision("resnet50", open_batch=True)
mobilenet_v2 = from_torchvision("mobilenet_v2")
mobilenet_v3 = from_torchvision("mobilenet_v3_small", dynamo=True, open_batch=True)
efficientnet_b0 = from_timm("efficientnet_b0", dynamo=True)
convnext_tiny = from_timm("convnext_tiny", dynamo=True)
densenet121 = from_torchvision("densenet121")
shufflenet_v2 = from_torchvision("shufflenet_v2_x1_0", open_batch=True)
regnet_y = from_torchvision("regnet_y_800mf")
vit_small = from_timm("vit_small_patch16_224", dynamo=True, open_batch=True)
mobilevit = from_timm("mobilevit_xs")
swin_t = from_timm("swin_tiny_patch4_window7_224")


def block(
    conv: type,
    norm: type,
    activation: type,
    before: int,
    after: int,
    size: int = 3,
    stride: int = 1,
) -> nn.Module:
    layer = conv(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, norm(after), activation())


def unet(folder: Path) -> Feed:
    unit = partial(block, nn.Conv2d, nn.BatchNorm2d, nn.ReLU)
    widths = [16, 32, 64, 128, 256]
    steps = list(zip(widths[:0:-1], widths[-2::-1]))
    net: Any = nn.Module()
    net.down = nn.ModuleList(
        nn.Sequential(unit(a, b), unit(b, b)) for a, b in zip([3] + widths, widths)
    )
    net.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in steps)
    net.join = nn.ModuleList(nn.Sequential(unit(a, b), unit(b, b)) for a, b in steps)
    net.head = nn.Conv2d(widths[0], 2, 1)

    def forward(net: Any, x: Tensor) -> Any:
        skips: list[Tensor] = []
        for down in net.down:
            x = down(nn.functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for up, join, skip in zip(net.up, net.join, skips[-2::-1]):
            x = join(torch.cat([skip, up(x)], 1))
        return net.head(x).softmax(1)

    open_axes = {"x": {0: "batch", 2: "height", 3: "width"}}
    return export(folder, net, {"x": image(256)}, forward, dynamo=False, open_axes=open_axes)


def deeplabv3(folder: Path) -> Feed:
    net = deeplabv3_mobilenet_v3_large(weights_backbone=None)
    open_axes = {"x": {0: "batch"}}
    example = {"x": image(320, batch=2)}
    export(folder, net, example, lambda net, x: net(x)["out"], dynamo=False, open_axes=open_axes)
    return {"x": image(320)}


def yolo(folder: Path) -> Feed:
    """Split-and-join stages, a pooling pyramid, a top-down neck, and boxes from distributions."""
    unit = partial(block, nn.Conv2d, nn.BatchNorm2d, nn.SiLU)
    bins, classes = 16, 80

    class Stage(nn.Module):
        def __init__(self, before: int, width: int) -> None:
            super().__init__()
            half = width // 2
            self.enter, self.leave = unit(before, width, 1), unit(3 * half, width, 1)
            self.inner = nn.Sequential(unit(half, half), unit(half, half))

        def forward(self, x: Tensor) -> Tensor:
            a, b = self.enter(x).chunk(2, 1)
            return self.leave(torch.cat([a, b, b + self.inner(b)], 1))

    net: Any = nn.Module()
    net.stem, net.pyramid = unit(3, 16, 3, 2), unit(1024, 256, 1)
    net.stages = nn.ModuleList(
        nn.Sequential(unit(w // 2, w, 3, 2), Stage(w, w)) for w in (32, 64, 128, 256)
    )
    net.neck = nn.ModuleList([Stage(384, 128), Stage(192, 64)])
    net.heads = nn.ModuleList(
        nn.Sequential(unit(w, 80), unit(80, 80), nn.Conv2d(80, 4 * bins + classes, 1))
        for w in (256, 128, 64)
    )

    def forward(net: Any, x: Tensor) -> Any:
        maps = [net.stem(x)]
        for stage in net.stages:
            maps.append(stage(maps[-1]))
        pools = [maps[-1]]
        for _ in range(3):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        levels = [net.pyramid(torch.cat(pools, 1))]
        for stage, skip in zip(net.neck, maps[-2::-1]):
            doubled = nn.functional.interpolate(levels[-1], scale_factor=2.0)
            levels.append(stage(torch.cat([doubled, skip], 1)))
        found = torch.cat([head(x).flatten(2) for head, x in zip(net.heads, levels)], 2)
        sides, scores = found.split([4 * bins, classes], 1)
        boxes = (sides.reshape(1, 4, bins, -1).softmax(2) * torch.arange(bins)[:, None]).sum(2)
        return boxes, scores.sigmoid()

    return export(folder, net, {"x": image(640)}, forward, dynamo=False)


def ssdlite(folder: Path) -> Feed:
    """With torchvision's own resizing and non-maximum suppression in the graph."""
    net = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=11)

    def forward(net: Any, x: Tensor) -> Any:
        found = net([x])[0]
        return found["boxes"], found["scores"], found["labels"]

    def on_two() -> None:  # the last map is one pixel, which has no variance in one image
        net(list(torch.rand(2, 3, 320, 320)))

    feed = {"x": np.random.rand(3, 320, 320).astype(np.float32)}
    return export(folder, net, feed, forward, dynamo=False, exercise=on_two)


def conv3d(folder: Path) -> Feed:
    unit = partial(block, nn.Conv3d, nn.BatchNorm3d, nn.ReLU)
    net = nn.Sequential(
        *(unit(1, 16), nn.MaxPool3d(2), unit(16, 32), unit(32, 32), nn.MaxPool3d(2)),
        *(unit(32, 64), unit(64, 64, 3, 2), nn.AdaptiveAvgPool3d(1), nn.Flatten()),
        nn.Linear(64, 10),
    )
    feed = {"x": np.random.standard_normal((1, 1, 32, 64, 64)).astype(np.float32)}
    return export(folder, net, feed, dynamo=True)


def googlenet(folder: Path) -> Feed:
    net = torchvision.models.googlenet(aux_logits=False, init_weights=False)
    return export(folder, net, {"x": image()}, dynamo=False)


def resnet18_batch(folder: Path) -> Feed:
    feed = {"x": image(128, batch=16)}
    net, open_axes = torchvision.models.resnet18(), {"x": {0: "batch"}}
    return export(folder, net, feed, dynamo=False, open_axes=open_axes)


def upscaler(folder: Path) -> Feed:
    """Few channels on a large image, and a shuffle of channels into pixels."""

    def unit(before: int, after: int, size: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(before, after, size, padding=size // 2), nn.PReLU(after))

    middle = (unit(12, 12, 3) for _ in range(4))
    last = nn.Conv2d(56, 27, 3, padding=1)
    net = nn.Sequential(
        unit(3, 56, 5), unit(56, 12, 1), *middle, unit(12, 56, 1), last, nn.PixelShuffle(3)
    )
    return export(folder, net, {"x": image(270)}, dynamo=False)
