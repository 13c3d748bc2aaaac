"""The path from a frame's bytes to a detector's few candidates, with the work on the device."""
