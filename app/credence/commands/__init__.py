"""What each command does. `cli` imports one only to run it, which keeps `--help` quick."""
