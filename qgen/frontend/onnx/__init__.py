"""ONNX, opset 7 and later."""
