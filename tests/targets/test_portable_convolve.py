import numpy as np

from tests.builds import SANITIZED
from tests.kernels import check_kernels, convolution, pointwise, random_window


def test_any_window_groups_and_output_type():
    random = np.random.default_rng(1)
    cases = [convolution(random, pointwise(1), 7, 3), convolution(random, pointwise(3, 2), 1, 1)]
    for groups, output_type in zip((1, 2, 3) * 5, ("int8", "int8", "int16", "int32", "int8") * 3, strict=True):
        inputs, outputs = (groups * random.integers(1, 4, 2)).tolist()
        cases.append(convolution(random, random_window(random), inputs, outputs, groups, output_type=output_type))

    assert "portable/convolve.c.j2" in check_kernels(cases, "portable", SANITIZED)
