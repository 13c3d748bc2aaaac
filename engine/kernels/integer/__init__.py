"""Products of 8-bit numbers, summed in 32 bits."""
