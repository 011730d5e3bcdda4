"""The chat page at `/`. Its files are in static/, and `markdown.py` lays out the text that it shows."""

from pathlib import Path

FOLDER = Path(__file__).with_name("static")
# The page may run its own files and reach its own server, and nothing else.
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
}
