"""One file an operator family: its shapes, real meaning, integer form and numpy reference."""
