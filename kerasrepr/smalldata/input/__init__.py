"""Methods that act on the input: adaptation to other images."""
