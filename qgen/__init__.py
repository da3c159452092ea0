"""Compile a trained model to plain int8 C."""
