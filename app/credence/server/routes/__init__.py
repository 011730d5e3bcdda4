"""What each route does with a parsed request."""
