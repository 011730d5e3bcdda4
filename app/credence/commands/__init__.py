"""What each command does. `cli` imports one only to run it."""
