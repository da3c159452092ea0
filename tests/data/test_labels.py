import numpy as np
import pytest

from qgen.data import read_labels
from qgen.errors import QgenError


@pytest.mark.parametrize("labels", [[2, 0, 1], [[2.0], [0.0], [1.0]], [[2, 0, 1]], [[0, 0, 1], [1, 0, 0], [0, 1, 0]]])
def test_indices_or_one_hot_in_any_file(tmp_path, labels):
    np.save(tmp_path / "y.npy", labels)
    np.savetxt(tmp_path / "y.txt", labels)
    np.savetxt(tmp_path / "y.csv", labels, "%d", ",", header="label", comments="")
    for source in (np.array(labels), *tmp_path.iterdir()):
        np.testing.assert_array_equal(read_labels(source, 3), np.array([2, 0, 1], np.int64), strict=True)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1, 2], "do not fit 2 samples"),
        ([0, 0.5], "sample 1 is 0.5"),
        ([-1, 0], "sample 0 is -1"),
        ([0, np.nan], "sample 1 is nan"),
        ([[0, 1], [1, 1]], "sample 1 is not one-hot"),
    ],
)
def test_invalid_labels(labels, message):
    with pytest.raises(QgenError, match=message):
        read_labels(np.array(labels), 2)
