"""What is fitted for a model: its file format, its scope and its canaries."""
