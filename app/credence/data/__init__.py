"""Question files, how their questions are asked, and the run file."""
