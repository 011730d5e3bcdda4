"""Reading questions from the files and data sets that users have."""
