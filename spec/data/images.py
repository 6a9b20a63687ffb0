"""Prints images.lua: what PyTorch gives for the ops on images, and the gradients of sum(sin(y))."""

import math

import torch
import torch.nn.functional as F

IMAGE, TALL = [1, 2, 5, 4], [1, 1, 7, 5]

# The op, the shapes of its tensors, its other arguments, and its options.
CASES = [
    ("conv1d", [[2, 4, 7], [2, 2, 2], [2]], [], dict(stride=2, padding=3, dilation=2, groups=2)),
    ("conv1d", [[2, 5], [3, 2, 3], [3]], [], {}),
    ("conv2d", [[2, 4, 3], [3, 2, 2, 2], [3]], [], dict(padding=(0, 1), dilation=(2, 1))),
    ("conv_transpose2d", [[2, 2, 2, 2], [2, 2, 2, 3], [4]], [],
     dict(stride=(3, 2), padding=1, output_padding=(2, 0), dilation=(1, 2), groups=2)),
    ("conv_transpose2d", [[2, 2, 3], [2, 1, 2, 2]], [], {}),
    ("max_pool2d", [IMAGE], [(2, 3)], dict(stride=1)),
    ("max_pool2d", [[2, 5, 4]], [2], dict(ceil_mode=True)),
    ("max_pool2d", [TALL], [2], dict(padding=1, ceil_mode=True)),
    ("max_pool2d", [TALL], [3], dict(stride=(2, 1), padding=1, dilation=2)),
    ("avg_pool2d", [IMAGE], [3], dict(stride=(2, 1), padding=1)),
    ("avg_pool2d", [[2, 5, 4]], [(2, 3)], dict(ceil_mode=True)),
    ("avg_pool2d", [IMAGE], [3], dict(stride=2, padding=1, ceil_mode=True)),
    ("avg_pool2d", [IMAGE], [3], dict(stride=2, padding=1, ceil_mode=True, count_include_pad=False)),
    ("conv3d", [[1, 2, 3, 4, 3], [2, 1, 2, 2, 2], [2]], [],
     dict(stride=(2, 1, 3), padding=(1, 0, 2), dilation=(1, 2, 1), groups=2)),
    ("conv3d", [[2, 3, 2, 3], [2, 2, 2, 1, 2]], [], {}),
    ("conv_transpose1d", [[2, 2, 3], [2, 2, 3], [4]], [],
     dict(stride=3, padding=2, output_padding=1, dilation=2, groups=2)),
    ("conv_transpose3d", [[1, 2, 2, 2, 2], [2, 1, 2, 3, 1], [1]], [],
     dict(stride=(2, 1, 3), padding=(1, 1, 0), output_padding=(1, 0, 2), dilation=(2, 1, 1))),
    ("max_pool1d", [[2, 2, 7]], [3], dict(stride=2, padding=1, dilation=2, ceil_mode=True)),
    ("max_pool1d", [[3, 5]], [2], {}),
    ("avg_pool1d", [[2, 2, 6]], [3], dict(stride=2, padding=1, ceil_mode=True)),
    ("avg_pool1d", [[3, 5]], [3], dict(padding=1, count_include_pad=False)),
    ("max_pool3d", [[1, 3, 4, 3, 2]], [(2, 3, 2)],
     dict(stride=(2, 1, 1), padding=(1, 1, 0), dilation=(2, 1, 1), ceil_mode=True)),
    ("max_pool3d", [[3, 3, 2, 4]], [2], {}),
    ("avg_pool3d", [[1, 3, 4, 3, 2]], [(3, 2, 2)], dict(stride=2, padding=1, ceil_mode=True)),
    ("avg_pool3d", [[1, 4, 3, 3]], [3], dict(stride=(1, 2, 3), padding=1, count_include_pad=False)),
    ("adaptive_max_pool1d", [[2, 11]], [4], {}),
    ("adaptive_avg_pool1d", [[1, 2, 3]], [5], {}),
    ("adaptive_max_pool2d", [IMAGE], [(3, 2)], {}),
    ("adaptive_avg_pool2d", [TALL], [(4, 3)], {}),
    ("adaptive_avg_pool2d", [IMAGE], [1], {}),
    ("adaptive_max_pool3d", [[1, 1, 3, 4, 5]], [(2, 1, 3)], {}),
    ("adaptive_avg_pool3d", [[2, 3, 4, 5]], [(1, 2, 3)], {}),
    ("interpolate", [[1, 2, 2, 3]], [], dict(scale_factor=2)),
    ("interpolate", [TALL], [], dict(size=(3, 8))),
    ("interpolate", [TALL], [], dict(scale_factor=0.7)),
    ("interpolate", [[1, 2, 2, 3]], [], dict(scale_factor=1.7, mode="bilinear")),
    ("interpolate", [TALL], [], dict(size=(3, 8), mode="bilinear")),
    ("interpolate", [TALL], [], dict(size=(3, 8), mode="bilinear", align_corners=True)),
    ("interpolate", [IMAGE], [], dict(size=1, mode="bilinear", align_corners=True)),
    ("batch_norm", [[2, 3, 2, 2], None, None, [3], [3]], [], dict(eps=0.01)),
    ("batch_norm", [[4, 2], None, None], [], {}),
    ("batch_norm", [[2, 3, 2], [3], [3], [3], [3]], [], dict(eps=1.5)),
]


def lua(value):
    if isinstance(value, torch.Tensor):
        return lua([float(f"{x:.12g}") for x in value.flatten().tolist()])
    if isinstance(value, dict):
        return lua_table(f"{key} = {lua(entry)}" for key, entry in value.items())
    if isinstance(value, (list, tuple)):
        return lua_table(map(lua, value))
    return "false" if value is None else f'"{value}"' if isinstance(value, str) else str(value).lower()


def lua_table(entries):
    return "{ " + ", ".join(entries) + " }"


def wave(shape, number, needs_gradient):
    elements = [math.sin(i * i + number) for i in range(1, math.prod(shape) + 1)]
    return torch.tensor(elements, dtype=torch.float64).reshape(shape).requires_grad_(needs_gradient)


print("-- Made by images.py. Element i of tensor n is sin(i * i + n).\nreturn {")
for op, shapes, others, options in CASES:
    statistics = (2, 3) if op == "batch_norm" else ()
    inputs = [shape and wave(shape, n, n not in statistics) for n, shape in enumerate(shapes, 1)]
    mode = dict(training=inputs[1] is None) if statistics else {}
    y = getattr(F, op)(*inputs, *others, **options, **mode)
    y.sin().sum().backward()
    grads = [None if x is None else x.grad for x in inputs]
    case = dict(op=op, shapes=shapes, others=others, options=options, shape=y.shape, y=y, grads=grads)
    print(f"  {lua(case)},")
print("}")
