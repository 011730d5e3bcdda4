"""`credence vllm-config`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from credence.cli import options as shared
from credence.cli.running import run
from credence.files import write_atomically
from credence.shipped import DEFAULT_MODEL, vllm_options


def vllm_config(
    out: Annotated[Path, Option(metavar="FILE.yaml", help="The file to write.")], model: shared.Model = None
) -> None:
    """Write the options that suit a model, for `vllm serve MODEL --config FILE.yaml`."""

    async def write() -> None:
        write_atomically(
            out, json.dumps(vllm_options(model or DEFAULT_MODEL), indent=2) + "\n"
        )  # JSON is YAML

    run(write(), None)
