"""Every Prometheus metric. No label takes its value from a request, unless from a fixed set."""

import os

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, multiprocess

# Where this is set before the import, each process keeps its values in a file of that folder.
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)
_TENTHS = [tenth / 10 for tenth in range(1, 11)]

REQUESTS = Counter("credence_requests", "Requests under /v1 that have ended.", ["route", "status"])
ERRORS = Counter("credence_errors", "Requests that failed, before or during a stream.", ["route", "fault"])
REQUEST_SECONDS = Histogram("credence_request_seconds", "Time to a reply's end.", ["route"], buckets=_SECONDS)
IN_FLIGHT = Gauge("credence_sequences_in_flight", "What --max-in-flight limits.", multiprocess_mode="livesum")
FIRST_TOKEN_SECONDS = Histogram(
    "credence_first_token_seconds", "Time to a stream's first text.", ["route"], buckets=_SECONDS
)
TOKENS = Counter("credence_tokens", "Tokens of prompts, answers and look-ahead.", ["model", "kind"])

SCORING_SECONDS = Histogram(
    "credence_scoring_seconds", "Time from an answer's last token to its score.", ["model"], buckets=_SECONDS
)
READ_TOKENS = Counter(
    "credence_read_tokens", "Tokens of reads, by whether the engine had them cached.", ["cache"]
)
ANSWERS = Counter("credence_answers", "Scored answers: calibrated, or why not.", ["model", "outcome"])
SIGNALS = Counter("credence_signals", "Scored answers, by what scored them.", ["model", "signal"])
SCORES = Histogram("credence_score", "Calibrated scores.", ["model", "route"], buckets=_TENTHS)
ABSTAINED = Counter("credence_abstained", "Answers that were withheld.", ["model"])
STOPPED = Counter("credence_stopped", "Answers that `stop_below` cut.", ["model"])
ESCALATIONS = Counter(
    "credence_escalations", "Requests to the larger model: answered, or failed.", ["outcome"]
)
SAMPLES = Counter(
    "credence_samples", "Samples of votes: used, saved by stopping, or failed.", ["route", "kind"]
)
DRIFT = Gauge(
    "credence_score_drift",
    "Kolmogorov-Smirnov distance of recent chat scores from the adapter's held-out ones.",
    ["model"],
    multiprocess_mode="livemax",
)
REPLICAS = Gauge(
    "credence_replicas",
    "Replicas that are ready, down, or refused by the start-up checks.",
    ["state"],
    multiprocess_mode="livemostrecent",
)
ADAPTER_REFUSED = Gauge(
    "credence_adapter_refused",
    "Changed adapter folders that failed their checks, and whose former adapters go on.",
    multiprocess_mode="livemax",
)

STORED = Counter("credence_stored", "Answers for the store: written, or lost.", ["outcome"])
STORE_ERRORS = Counter("credence_store_errors", "Operations on the store that failed.")
GRADED, GRADED_ACCURACY, GRADED_SCORE = (
    Gauge(name, f"{what} the latest graded answers.", ["model", "kind"], multiprocess_mode="livemostrecent")
    for name, what in (
        ("credence_graded", "The number of"),
        ("credence_graded_accuracy", "The share of right ones among"),
        ("credence_graded_score", "The mean score of"),
    )
)


def registry(shared_folder: str | None = None) -> CollectorRegistry:
    """Of this process, or of all the workers that share a folder."""
    folder = shared_folder or os.environ.get(SHARED_FOLDER_VARIABLE)
    if not folder:
        return REGISTRY
    merged = CollectorRegistry()
    multiprocess.MultiProcessCollector(merged, folder)  # type: ignore[no-untyped-call]
    return merged


def count_read(tokens: int, cached: int) -> None:
    READ_TOKENS.labels("hit").inc(cached)
    READ_TOKENS.labels("miss").inc(tokens - cached)
