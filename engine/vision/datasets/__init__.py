"""Labelled images, in the layouts that annotation tools write.

`finding.read_dataset` is the way in. It surveys a folder, chooses one subset, pairs that subset's
images with their annotations, and hands them to the reader of their layout.
"""
