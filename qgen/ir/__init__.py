"""The three values that the compiler passes along: Graph, Program and Plan."""
