"""One certified fit, with its default penalty."""
