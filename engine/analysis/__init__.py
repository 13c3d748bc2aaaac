"""Where the time goes, whether the answer is right, and the reports that say so."""
