"""Cut an image into overlapping tiles, and merge the tiles' predictions into one."""
