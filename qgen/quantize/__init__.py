"""Calibration, and lowering a Graph to a Program."""
