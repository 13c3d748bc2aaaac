"""The Profile workspace, which shows where the time goes."""
