"""The page at `/`."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files


@cache
def page() -> tuple[str, dict[str, str]]:
    """With headers that let it run its own script and style, and reach its own server, and nothing else."""
    html = files(__name__).joinpath("index.html").read_text(encoding="utf-8")
    own = [
        f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
        for tag, content in re.findall(r"<(script|style)[^>]*>(.*?)</\1>", html, re.DOTALL)
    ]
    policy = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'", *own]
    return html, {"Content-Security-Policy": "; ".join(policy)}
