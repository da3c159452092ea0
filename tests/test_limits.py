import re

import pytest

from benchmarks.oversized import WRITERS, generate_under_cap


@pytest.mark.parametrize("file", WRITERS)
def test_input_past_a_limit_is_refused_within_the_memory_cap(tmp_path, file):
    WRITERS[file](tmp_path / file)
    done = generate_under_cap(tmp_path / file)
    assert done.returncode == 2 and re.match(rf"error: .*{file}.*(limit|nest more)", done.stderr, re.DOTALL), (
        done.stderr
    )
    assert not (tmp_path / "out").exists()
