"""The built-in detector, the generator of its images, and the script that trains it."""
