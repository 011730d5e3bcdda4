"""What runs the model. Nothing outside this package knows which engine that is."""
