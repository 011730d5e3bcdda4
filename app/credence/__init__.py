"""Credence: an OpenAI-compatible server that says how likely each answer is to be right."""
