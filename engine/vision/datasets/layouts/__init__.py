"""A reader for each layout of annotations, and for the files that name their classes."""
