"""Fixed-point arithmetic and weight formats. docs/arithmetic.md derives it."""
