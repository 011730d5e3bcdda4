"""`credence-tap-check`: tests the tap with an operator's own model, flags and hardware."""
