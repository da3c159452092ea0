import re
import sys

import pytest

from qgen.errors import CheckFailedError, QgenError
from qgen.harness import tools
from qgen.harness.tools import ProgramFailedError, find_host_compiler, find_tool, run_tool
from qgen.harness.workspace import HARNESS_C


@pytest.mark.parametrize(
    ("tool", "debian_package"),
    [
        ("gcc", "gcc"),
        ("clang-19", "clang"),
        ("arm-none-eabi-gcc", "gcc-arm-none-eabi"),
        ("riscv64-unknown-elf-gcc", "gcc-riscv64-unknown-elf"),
        ("qemu-system-arm", "qemu-system-arm"),
        ("qemu-system-riscv32", "qemu-system-misc"),
    ],
)
def test_a_missing_tool_says_how_to_install_it(tool, debian_package, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(QgenError, match=f"{tool} was not found.*apt install {debian_package}.*brew install") as caught:
        find_tool(tool)
    assert caught.value.exit_status == 2


@pytest.mark.parametrize(
    ("installed", "chosen"), [(["clang"], "clang"), (["clang", "cc"], "cc"), (["cc", "gcc"], "gcc")]
)
def test_the_host_compiler_is_gcc_then_cc_then_clang(installed, chosen, tmp_path, monkeypatch):
    for name in installed:
        (tmp_path / name).touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_host_compiler() == str(tmp_path / chosen)


def test_a_failure_shows_the_last_lines():
    script = "import sys; sys.stderr.buffer.write(b'first\\n' + b'\\xff\\n' * 500 + b'last'); sys.exit(9)"
    with pytest.raises(ProgramFailedError, match=r"(?s)^it broke: .*status 9.*last$") as caught:
        run_tool([sys.executable, "-c", script], "it broke")
    assert "first" not in str(caught.value)
    assert isinstance(caught.value, CheckFailedError)


def test_a_file_that_is_no_program_is_a_usage_error(tmp_path):
    (tmp_path / "gcc").touch(mode=0o755)
    with pytest.raises(QgenError, match="cannot run"):
        run_tool([tmp_path / "gcc"], "it broke")


def test_every_exit_status_of_the_harness_has_a_reason():
    statuses = re.findall(r"STATUS_\w+ = (\d+)", (HARNESS_C / "exit_status.h").read_text())
    assert set(map(int, statuses)) == {0, *tools._EXIT_REASONS}
