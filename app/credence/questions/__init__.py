"""Where questions come from, how they are asked, and whether an answer is right."""
