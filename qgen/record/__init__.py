"""Reads and writes record.txt, and binds its scales to a Graph."""
