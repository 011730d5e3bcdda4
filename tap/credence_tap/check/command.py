"""Starts vLLM with the tap off and then on, and compares the two with each other and with transformers."""

import argparse
import signal
import sys
from collections.abc import Iterator, Sequence

from credence_tap import KEY
from credence_tap.check import verdicts
from credence_tap.check.answers import PROJECTION_OUTPUTS, ask, time_streams, upload_projection
from credence_tap.check.server import CheckError, Client, serve
from credence_tap.check.verdicts import Verdict
from credence_tap.messages import RAW_PREFIX

OWN_FLAGS = ("--api-key", "--host", "--port", "--uds")


def main() -> None:
    options, flags = _parse(sys.argv[1:])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that vLLM is stopped too.
    passed = True
    try:
        for verdict in _check(options, flags):
            print(verdict, flush=True)
            passed &= verdict.passed
    except CheckError as error:
        sys.exit(str(Verdict(False, str(error))))
    sys.exit(0 if passed else 1)


def _parse(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        "credence-tap-check", "%(prog)s MODEL [options] [vLLM's flags]", __doc__, allow_abbrev=False
    )
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--streams", type=_positive, default=32, help="streams timed at once (default 32)")
    parser.add_argument("--tokens", type=_positive, default=128, help="tokens a timed stream (default 128)")
    parser.add_argument("--rounds", type=_positive, default=5, help="timed rounds (default 5)")
    parser.add_argument("--max-cost", type=float, help="fail above this ratio of times (default: no limit)")
    parser.add_argument("--revision", help="for vLLM and transformers")
    parser.add_argument("--trust-remote-code", action="store_true", help="for vLLM and transformers")
    options, flags = parser.parse_known_args(arguments)
    if any(flag.split("=")[0].replace("_", "-") in OWN_FLAGS for flag in flags):
        parser.error(f"the check serves on loopback with its own key, so leave out {', '.join(OWN_FLAGS)}")
    if options.revision:
        flags += ["--revision", options.revision]
    if options.trust_remote_code:
        flags.append("--trust-remote-code")
    # The tap carries raw logprobs, whatever vLLM's own would be.
    return options, [*flags, "--logprobs-mode", "raw_logprobs"]


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number above 0")
    return int(text)


def _check(options: argparse.Namespace, flags: list[str]) -> Iterator[Verdict]:
    _progress("Starting vLLM with the tap off")
    with serve(options.model, flags, tap=False) as client:
        served = client.json("/v1/models")["data"][0]["id"]
        plain = ask(client, served)

    _progress("Starting vLLM with the tap on")
    with serve(options.model, flags, tap=True) as client:
        status = client.json("/v1/tap")
        if not status["active"]:
            yield Verdict(False, f"The tap is off. {status['reason']}")
            return
        layer, width = status["layers"][0], status["width"]
        yield Verdict(True, f"The tap is active on layer {layer}, of width {width}")
        name, weight, bias = upload_projection(client, layer, width)
        projected = ask(client, served, {KEY: name}, PROJECTION_OUTPUTS)
        raw = ask(client, served, {KEY: f"{RAW_PREFIX}{layer}", f"{KEY}_from": 0}, 2 * width)
        yield verdicts.same_answers(plain * 2, projected + raw)
        yield verdicts.carried_logprobs(projected + raw)
        yield verdicts.cost(_cost_ratios(client, served, name, options), options.max_cost)

    _progress("Loading the model in transformers")  # Only now, when vLLM has given back the device.
    try:
        from credence_tap.check.reference import reference_rows

        loading = {"revision": options.revision, "trust_remote_code": options.trust_remote_code}
        states = reference_rows(options.model, layer, raw + projected, **loading)
    except Exception as error:
        raise CheckError(f"transformers could not compute the states to compare with: {error!r}") from None
    expected = [
        rows[len(answer.prompt_ids) - 1 :, :width] @ weight.T + bias
        for answer, rows in zip(projected, states[len(raw) :], strict=True)
    ]
    for label, half in (("Raw rows", slice(width)), ("Final states", slice(width, None))):
        ours, theirs = [a.rows[:, half] for a in raw], [rows[:, half] for rows in states[: len(raw)]]
        yield verdicts.close_rows(f"{label} against transformers", ours, theirs)
    yield verdicts.close_rows("Projected rows against transformers", [a.rows for a in projected], expected)


def _cost_ratios(client: Client, served: str, projection: str, options: argparse.Namespace) -> list[float]:
    def seconds(tapped: bool) -> float:
        tap = {KEY: projection} if tapped else None
        return time_streams(client, served, tap, options.streams, options.tokens)

    seconds(tapped=True)  # Warms up.
    # Taking turns to go first cancels a drift in the machine's speed.
    rounds = [{tapped: seconds(tapped) for tapped in (i % 2 == 0, i % 2 == 1)} for i in range(options.rounds)]
    return [times[True] / times[False] for times in rounds]


def _progress(text: str) -> None:
    print(f"{text}...", file=sys.stderr, flush=True)
