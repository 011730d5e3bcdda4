"""What is done with scores: relay, withhold, vote, stop early, aggregate."""
