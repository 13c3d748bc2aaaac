"""The search for the best variant, and the one list of variants."""
