"""Follow objects from frame to frame, and give each an id."""
