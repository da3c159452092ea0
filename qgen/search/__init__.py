"""Compiling again and again, toward a budget."""
