"""Work out what a path is for, and find the files that belong to a model."""
