"""Lending `credence-tap` to a vLLM that we start, without installing anything in its environment."""

import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from credence.shipped import TAP


@contextmanager
def plugin_path() -> Iterator[str]:
    """A folder for PYTHONPATH, in which vLLM finds the plugin as if it were installed."""
    project = tomllib.loads((TAP / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    with tempfile.TemporaryDirectory(prefix="credence-tap-") as folder:
        Path(folder, "credence_tap").symlink_to(TAP / "credence_tap")
        about = Path(folder, f"credence_tap-{project['version']}.dist-info")
        about.mkdir()
        (about / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n"
        )
        lines = [
            f"[{group}]\n{name} = {target}\n"
            for group, entries in project["entry-points"].items()
            for name, target in entries.items()
        ]
        (about / "entry_points.txt").write_text("".join(lines))
        yield folder
