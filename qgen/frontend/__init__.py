"""Model files to Graph. A frontend translates and does not optimize, and every name survives."""

from pathlib import Path

from qgen.frontend.model import Model, ReadOptions, read_model_bytes

__all__ = ["Model", "ReadOptions", "read_model"]


def read_model(path: Path, options: ReadOptions) -> Model:
    from qgen.frontend.onnx.translate import read_onnx

    return read_onnx(path, read_model_bytes(path), options)
