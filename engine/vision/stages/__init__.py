"""A pipeline's later stages: the crop of each detection, and its result in the whole image."""
