"""Operators in float32, for `--activations float32` and for records whose layers have float inputs."""
