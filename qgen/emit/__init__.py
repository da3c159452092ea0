"""Plan to files: the Jinja environment, C names, and the generated folder."""
