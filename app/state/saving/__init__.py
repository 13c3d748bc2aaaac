"""What the window writes to disk."""
