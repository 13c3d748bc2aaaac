"""The open images and videos, and the opening of files."""
