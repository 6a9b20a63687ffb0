"""Convolutions: the inputs, and the peers' side."""

from functools import partial

import torch.nn.functional as F

from .cases import ROUGH, Case, Function, only, with_backward
from .inputs import Shape, bf16, f32


def conv(image: Shape, weight: Shape, fn: Function = F.conv2d, **options: int) -> Case:
    return only(partial(fn, **options), f32(*image), f32(*weight))


CASES = with_backward(
    {
        "3x3": conv((8, 64, 28, 28), (64, 64, 3, 3), padding=1),
        "3x3_stride2": conv((8, 64, 56, 56), (128, 64, 3, 3), stride=2, padding=1),
        "3x3_deep": conv((1, 512, 7, 7), (512, 512, 3, 3), padding=1),
        "depthwise": conv((8, 96, 56, 56), (96, 1, 3, 3), padding=1, groups=96),
        "depthwise_stride2": conv((8, 96, 56, 56), (96, 1, 3, 3), stride=2, padding=1, groups=96),
        "depthwise_7x7": conv((8, 384, 14, 14), (384, 1, 7, 7), padding=3, groups=384),
        "grouped": conv((8, 128, 28, 28), (128, 4, 3, 3), padding=1, groups=32),
        "1x1": conv((8, 256, 28, 28), (64, 256, 1, 1)),
        "1x1_deep": conv((8, 1024, 7, 7), (512, 1024, 1, 1)),
        "5x5": conv((8, 32, 32, 32), (64, 32, 5, 5), padding=2),
        "7x7_stride2": conv((4, 3, 224, 224), (64, 3, 7, 7), stride=2, padding=3),
        "patches": conv((2, 3, 224, 224), (384, 3, 16, 16), stride=16),
        "blur": conv((1, 1, 1024, 1024), (1, 1, 5, 5), padding=2),
        "dilated": conv((8, 64, 28, 28), (64, 64, 3, 3), padding=2, dilation=2),
        "transposed": conv(
            (8, 128, 16, 16), (128, 64, 4, 4), F.conv_transpose2d, stride=2, padding=1
        ),
        "1d": conv((8, 128, 1000), (128, 128, 3), F.conv1d, padding=1),
        "1d_depthwise": conv((8, 256, 500), (256, 1, 31), F.conv1d, padding=15, groups=256),
        "1d_short": conv((64, 32, 20), (48, 32, 5), F.conv1d, padding=2),
        "1d_transposed": conv((1, 128, 500), (128, 64, 16), F.conv_transpose1d, stride=8, padding=4),
        "3d": conv((2, 64, 8, 14, 14), (64, 64, 3, 3, 3), F.conv3d, padding=1),
        "3d_stem": conv((1, 3, 16, 56, 56), (32, 3, 3, 7, 7), F.conv3d, stride=2, padding=1),
        "3x3_on_4x4": conv((64, 256, 4, 4), (256, 256, 3, 3), padding=1),
    }
) | {
    "3x3_bf16": only(
        partial(F.conv2d, padding=1), bf16(8, 64, 28, 28), bf16(64, 64, 3, 3), **ROUGH
    ),
}
