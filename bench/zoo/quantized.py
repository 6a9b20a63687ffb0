"""Models with weights of 8 and 4 bits."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from .export import Feed, download
from .text import MINILM, minilm_feed
from .vision import mobilenet_v2, resnet50


def minilm_int8(folder: Path) -> Feed:
    download(folder, MINILM, "onnx/model_quantized.onnx")
    return minilm_feed()


def minilm_q4(folder: Path) -> Feed:
    path = download(folder, MINILM, "onnx/model.onnx")
    quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))
    return minilm_feed()


def quantized(folder: Path, make: Callable[[Path], Feed]) -> Feed:
    feed, path = make(folder), folder / "model.onnx"
    samples = iter([feed])

    class Reader(CalibrationDataReader):
        def get_next(self) -> Feed | None:
            return next(samples, None)

    quantize_static(path, path, Reader(), per_channel=True, activation_type=QuantType.QUInt8)
    return feed


resnet50_qdq = partial(quantized, make=resnet50)
mobilenet_v2_qdq = partial(quantized, make=mobilenet_v2)
