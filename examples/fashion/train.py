"""Trains the example's CNN on Fashion-MNIST, and writes it with its sample data beside this script.

Needs torch, onnx, onnxscript and the data set (`apt install dataset-fashion-mnist`).
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

CLASSES = ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle-boot")
SIDE = 28
EPOCHS = 3
BATCH = 128
CALIBRATION_IMAGES = 100
TEST_IMAGES = 200


class FashionNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 8, 3, padding=1, bias=False)
        self.norm1 = nn.BatchNorm2d(8)
        self.conv2 = nn.Conv2d(8, 16, 3, padding=1, bias=False)
        self.norm2 = nn.BatchNorm2d(16)
        self.depthwise = nn.Conv2d(16, 16, 3, padding=1, groups=16, bias=False)
        self.norm3 = nn.BatchNorm2d(16)
        self.pointwise = nn.Conv2d(16, 32, 1, bias=False)
        self.norm4 = nn.BatchNorm2d(32)
        self.dense = nn.Linear(32 * 7 * 7, len(CLASSES))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = torch.max_pool2d(self.norm1(self.conv1(image)).relu(), 2)
        x = torch.max_pool2d(self.norm2(self.conv2(x)).relu(), 2)
        x = self.norm3(self.depthwise(x)).relu()
        x = self.norm4(self.pointwise(x)).relu()
        return self.dense(x.flatten(1))


def read_split(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Pixels as uint8 [N, 1, 28, 28], and class indices."""

    def read_idx(name: str, header_bytes: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header_bytes)

    pixels = read_idx(f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, 1, SIDE, SIDE)
    return pixels, read_idx(f"{split}-labels-idx1-ubyte.gz", 8).astype(np.int64)


def model_input(pixels: np.ndarray) -> np.ndarray:
    return pixels.astype(np.float32) / 255


def train(pixels: np.ndarray, labels: np.ndarray) -> FashionNet:
    images, targets = torch.from_numpy(model_input(pixels)), torch.from_numpy(labels)
    # Pooling and convolution are much faster on a CPU with the channels last.
    model = FashionNet().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters())
    steps = -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, epochs=EPOCHS, steps_per_epoch=steps)
    for epoch in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), targets[batch]).backward()
            optimizer.step()
            schedule.step()
        print(f"epoch {epoch + 1} of {EPOCHS}")
    return model.to(memory_format=torch.contiguous_format).eval()


def export(model: FashionNet, path: Path) -> None:
    example = (torch.zeros(1, 1, SIDE, SIDE),)
    exported = torch.onnx.export(model, example, input_names=["image"], output_names=["logits"], verbose=False)
    proto = exported.model_proto
    # The exporter's stack traces hold the paths of this machine.
    for node in proto.graph.node:
        kept = [item for item in node.metadata_props if item.key != "pkg.torch.onnx.stack_trace"]
        node.ClearField("metadata_props")
        node.metadata_props.extend(kept)
    onnx.save(proto, path)


def write_class_images(folder: Path, pixels: np.ndarray, labels: np.ndarray) -> None:
    """The first image of each class, as a binary PGM, which C reads without a library."""
    folder.mkdir(exist_ok=True)
    for label, name in enumerate(CLASSES):
        first = pixels[labels == label][0]
        (folder / f"{name}.pgm").write_bytes(f"P5\n{SIDE} {SIDE}\n255\n".encode() + first.tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--output", type=Path, default=Path(__file__).parent)
    arguments = parser.parse_args()
    if not arguments.dataset.is_dir():
        parser.error(f"{arguments.dataset} is missing: apt install dataset-fashion-mnist, or give --dataset")
    output = arguments.output
    output.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    torch.set_num_threads(1)
    train_pixels, train_labels = read_split(arguments.dataset, "train")
    test_pixels, test_labels = read_split(arguments.dataset, "t10k")
    model = train(train_pixels, train_labels)
    with torch.no_grad():
        logits = torch.cat([model(batch) for batch in torch.from_numpy(model_input(test_pixels)).split(BATCH)])
    print(f"accuracy on {len(test_labels)} test images: {np.mean(logits.argmax(1).numpy() == test_labels):.2%}")

    export(model, output / "model.onnx")
    np.save(output / "calib.npy", model_input(train_pixels[:CALIBRATION_IMAGES]).astype(np.float16))
    np.save(output / "test.npy", model_input(test_pixels[:TEST_IMAGES]).astype(np.float16))
    np.save(output / "labels.npy", test_labels[:TEST_IMAGES].astype(np.uint8))
    write_class_images(output / "images", test_pixels, test_labels)


if __name__ == "__main__":
    main()
