"""Short names for contents. Adapters and run files store them, so the hash never changes."""

import hashlib


def digest(text: str, length: int = 32) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]
