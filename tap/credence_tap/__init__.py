"""A vLLM plugin that returns a middle layer's state and the logprob with every generated token.

A row passes through three of vLLM's processes:

    worker       `capture` copies the state, `step` projects it, `worker` adds it to the step's output
    engine core  `scheduler` keeps the rows of the tokens that vLLM accepted
    API server   `delivery` takes them off vLLM's outputs, `reply` renders them, `endpoint` sends them
"""

import logging

KEY = "credence_tap"
PROTOCOL = 1

# Under vLLM's logger, to share its handlers and format.
logger = logging.getLogger(f"vllm.{KEY}")
