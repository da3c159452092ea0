"""Compilers and the emulator, and what is built on them: run, verify and bench."""
