"""Generating with scores: one choice, or many samples and a vote."""
