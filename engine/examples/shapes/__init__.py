"""The built-in detector, the pictures that it knows, and the script that trains it."""
