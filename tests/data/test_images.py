import numpy as np
import pytest
from PIL import Image

from qgen.data import DataOptions, InputSpec, read_samples
from qgen.errors import QgenError

PIXELS = np.arange(2 * 5 * 3, dtype=np.uint8).reshape(2, 5, 3)
GREY = InputSpec("x", (1, 1, 2, 5))


def save(path, pixels=PIXELS):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_mean_and_std_by_channel_in_either_layout(tmp_path, axes):
    save(tmp_path / "a.PNG")
    expected = ((PIXELS - [1, 2, 3]) / 2).transpose(axes)[None].astype(np.float32)
    ((values,),) = read_samples(tmp_path, [InputSpec("x", expected.shape)], DataOptions(mean=(1, 2, 3), std=(2,)))
    np.testing.assert_array_equal(values, expected, strict=True)


def test_a_uint8_input_takes_the_pixels(tmp_path):
    save(tmp_path / "a.png")
    ((values,),) = read_samples(tmp_path / "a.png", [InputSpec("x", (1, 2, 5, 3), "uint8")])
    np.testing.assert_array_equal(values, PIXELS[None], strict=True)


def test_colour_jpeg_and_16_bit_become_grey(tmp_path, caplog):
    save(tmp_path / "a.jpg", np.full((2, 5, 3), 128, np.uint8))
    save(tmp_path / "b.png", np.full((2, 5), 128 * 257, np.uint16))
    assert [np.unique(values).tolist() for (values,) in read_samples(tmp_path, [GREY])] == [[128], [128]]
    assert "--std 255" in caplog.text


@pytest.mark.parametrize(("first", "second", "labels"), [("cat", "dog", [1, 1, 2]), ("2", "10", [2, 2, 10])])
def test_labels_from_sub_folders(tmp_path, first, second, labels):
    (tmp_path / "0").mkdir()
    for name in (f"{first}/a.png", f"{first}/b.png", f"{second}/a.png"):
        save(tmp_path / name)
    assert read_samples(tmp_path, [GREY]).labels.tolist() == labels


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        (InputSpec("x", (1, 1, 5, 2)), DataOptions(), r"a\.png: is 5 wide and 2 high.*\[1, 1, 5, 2\]"),
        (GREY, DataOptions(mean=(1, 2, 3)), "--mean has 3 values"),
        (GREY, DataOptions(std=(0,)), "positive"),
        (GREY, DataOptions(), r"b\.png: cannot read it as an image"),
    ],
)
def test_names_the_cause(tmp_path, spec, options, message):
    save(tmp_path / "a.png")
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes()[:45])
    with pytest.raises(QgenError, match=message):
        list(read_samples(tmp_path, [spec], options))
