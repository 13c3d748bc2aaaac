"""Profiles, advice, kernel trials and tuning."""
