"""Operators whose integer form is TFLite Micro's own, bit for bit."""
