"""A vLLM server, over its HTTP API."""
