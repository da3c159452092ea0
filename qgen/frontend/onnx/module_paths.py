"""Recovers the PyTorch module path of a node, which is how PyTorch records name it."""

import re

import onnx

_SCOPES_KEY = "pkg.torch.onnx.name_scopes"


def module_paths(node: onnx.NodeProto) -> tuple[str, ...]:
    paths = [name.removesuffix(".weight") for name in node.input[1:2] if name.endswith(".weight")]
    if node.name.startswith("/"):
        paths.append(_from_torchscript_name(node.name))
    if not node.op_type.startswith("Conv"):  # a folded Conv carries the scopes of its BatchNorm
        for entry in node.metadata_props:
            if entry.key == _SCOPES_KEY:
                paths += re.findall(r"'([^']*)'", entry.value)[-2:-1]
    return tuple(dict.fromkeys(path for path in paths if path))


def _from_torchscript_name(name: str) -> str:
    """`/layer1/layer1.0/conv1/Conv` gives `layer1.0.conv1`."""
    segments = name.split("/")[1:-1]
    following = [*segments[1:], ""]
    return ".".join(own for own, later in zip(segments, following, strict=False) if not later.startswith(f"{own}."))
