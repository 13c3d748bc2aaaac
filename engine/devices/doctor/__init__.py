"""What is wrong between the user and a working device, and how to mend it."""
