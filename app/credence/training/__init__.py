"""From questions to an adapter."""
