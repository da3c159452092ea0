"""The ways in which tests build generated C."""

from qgen.harness.driver import Build

STRICT = ("-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror")
SANITIZED = Build(cflags=(*STRICT, "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"))
CLANG = "clang-19"


def on_core(core, *cflags, compiler=None):
    """A strict build for an emulated core, with unaligned access as an error where that core forbids it."""
    return Build(core, compiler, (*STRICT, *(cflags or ("-O2",))), check_alignment=core == "rv32imc")
