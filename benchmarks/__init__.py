"""Speed and memory figures. They are kept apart from the tests, which assert nothing about either."""
