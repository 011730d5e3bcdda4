"""A prefix cache for each API key, so that no client can time another's prompts."""

import asyncio
import hashlib
import hmac

# Salts reach the engine, whose logs may show them, so each guess at a key is made slow.
_ROUNDS = 200_000


class CacheSalts:
    """They depend on the keys alone, so workers and gateways agree on them."""

    def __init__(self, engine_key: str | None) -> None:
        self._pepper = f"credence cache salt {engine_key or ''}".encode()
        self._secrets: dict[bytes, asyncio.Task[bytes]] = {}

    async def of(self, api_key: bytes, own_salt: str | None) -> str:
        """The engine's `cache_salt` for a key that was accepted, and the salt that its client gave."""
        if api_key not in self._secrets:
            deriving = asyncio.to_thread(hashlib.pbkdf2_hmac, "sha256", api_key, self._pepper, _ROUNDS)
            self._secrets[api_key] = asyncio.create_task(deriving)
        secret = await asyncio.shield(self._secrets[api_key])
        return hmac.digest(secret, (own_salt or "").encode(), "sha256").hex()
