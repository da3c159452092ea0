"""One translator for each ONNX operator, by family."""
