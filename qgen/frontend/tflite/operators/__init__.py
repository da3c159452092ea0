"""One translator for each operator. Every module here is imported, and registers its own."""
