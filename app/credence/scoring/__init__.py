"""From an engine's answer to a calibrated score."""
