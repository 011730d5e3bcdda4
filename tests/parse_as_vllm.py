"""Prints what `vllm serve MODEL --config FILE` makes of each file. It runs in vLLM's own environment."""

import json
import sys

from vllm.entrypoints.launchers.cli_args import make_arg_parser, validate_parsed_serve_args
from vllm.reasoning import ReasoningParserManager
from vllm.tool_parsers import ToolParserManager
from vllm.utils.argparse_utils import FlexibleArgumentParser

parser = FlexibleArgumentParser()
make_arg_parser(parser.add_subparsers(dest="subparser").add_parser("serve"))
found = []
for file in sys.argv[1:]:
    options = parser.parse_args(["serve", "org/model", "--config", file, "--scheduling-policy", "fcfs"])
    validate_parsed_serve_args(options)
    assert options.tool_call_parser in (None, *ToolParserManager.list_registered())
    assert options.reasoning_parser in ("", *ReasoningParserManager.list_registered())
    names = ("max_model_len", "scheduling_policy", "tool_call_parser", "prefix_cache_retention_interval")
    found.append([getattr(options, name) for name in names])
print(json.dumps(found))
