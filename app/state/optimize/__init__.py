"""The search for the best variant, and the list of variants."""
