"""Questions that need no file."""
