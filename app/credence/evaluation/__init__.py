"""Measuring a served score on graded answers."""
