"""What the plugin's parts send each other, inside vLLM's own messages."""

from typing import Any, NamedTuple

from credence_tap import KEY

# The key of an order in `SamplingParams.extra_args`, and of a parcel in an output's `kv_transfer_params`.
INTERNAL_KEY = f"{KEY}_internal"

# Methods that the plugin adds to vLLM's workers, for `collective_rpc`.
OPEN_RPC = f"{KEY}_open"
KEEP_RPC = f"{KEY}_keep"

RAW_PREFIX = "raw:"


class Order(NamedTuple):
    """API server to engine: the rows that one prompt's choices want."""

    ticket: str  # Random, and known only inside vLLM: it finds the reply.
    source: str  # A projection's name, or "raw:LAYER".
    prompt_from: int | None

    def pack(self) -> dict[str, Any]:
        return self._asdict()


def order_of(sampling_params: Any) -> Order | None:
    """The order in a request's parameters. Anything malformed counts as none."""
    extra = sampling_params and sampling_params.extra_args
    match extra and extra.get(INTERNAL_KEY):
        case {"ticket": str(ticket), "source": str(source), "prompt_from": int() | None as prompt_from}:
            return Order(ticket, source, prompt_from)
    return None


class StepRows(NamedTuple):
    """Worker to scheduler: one request's rows of one step, at consecutive positions.

    The row of position p has read token p. The last `len(logprobs)` rows were sampled from.
    """

    position: int
    row_bytes: int
    data: bytes
    logprobs: list[float]


class Parcel(NamedTuple):
    """Scheduler to API server: the rows of one output's new tokens, after any prompt rows."""

    prompt_rows: bytes
    rows: bytes
    logprobs: list[float]
