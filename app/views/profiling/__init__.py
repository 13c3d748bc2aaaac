"""The panels that show where the time goes, and whether the answer is right."""
