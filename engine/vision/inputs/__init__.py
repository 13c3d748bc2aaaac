"""Find and read the inputs of a run: images, videos, live streams and tensors."""
