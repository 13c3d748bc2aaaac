"""The open images and videos, and how files get in."""
