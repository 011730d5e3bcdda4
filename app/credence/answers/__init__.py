"""What a reply says, whether two say the same, and whether one is right."""
