import errno
from pathlib import Path

import numpy as np
import pytest

from qgen.data import check_output_path, write_outputs
from qgen.errors import QgenError

OUTPUT = {"y": np.arange(3)}


def test_npy_in_a_new_folder_with_the_usual_permissions(tmp_path):
    path = tmp_path / "new" / "y.npy"
    write_outputs(path, OUTPUT)
    np.testing.assert_array_equal(np.load(path), OUTPUT["y"], strict=True)
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_npz_keeps_any_name_and_the_order(tmp_path):
    outputs = {name: np.array([index]) for index, name in enumerate(["z", "file", "allow_pickle", "/a/b:0 é"])}
    write_outputs(tmp_path / "y.npz", outputs)
    with np.load(tmp_path / "y.npz") as written:
        assert list(written.items()) == list(outputs.items())


@pytest.mark.parametrize(("name", "message"), [("y.npy", r"has 2; use .*y\.npz"), ("y.csv", "or .npz"), ("", "folder")])
def test_unsuitable_path(tmp_path, name, message):
    with pytest.raises(QgenError, match=message):
        check_output_path(tmp_path / name, 2)


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_disk(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "y.npy"
    path.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_disk)
    with pytest.raises(QgenError, match=r"y\.npy: cannot write it: No space"):
        write_outputs(path, OUTPUT)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
