"""Objects that are fed pieces must not care where the pieces break."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from credence.engines.deltas import Delta
from credence.engines.embedded.stop_strings import StopStrings
from credence.engines.events import EventParser
from credence.scoring.generation import Transcript

cuts = st.lists(st.integers(0, 200), max_size=20)


def pieces(whole, points):
    return [whole[a:b] for a, b in pairwise([0, *sorted(points), None])]


@given(
    st.lists(st.text("ab: é🙂\u2028\x85\n", min_size=1), max_size=5), st.sampled_from(["\n", "\r\n"]), cuts
)
def test_events_survive_any_split(payloads, newline, points):
    events = [
        "".join(f"data: {line}{newline}" for line in payload.split("\n")) + newline for payload in payloads
    ]
    stream = f": keep-alive{newline}{newline}".join(events).encode()
    parser = EventParser()
    assert [data.decode() for piece in pieces(stream, points) for data in parser.feed(piece)] == payloads


@given(st.text("abc", max_size=30), st.lists(st.text("abc", min_size=1, max_size=4), max_size=3), cuts)
def test_text_ends_at_the_first_stop_string_to_be_completed(text, stops, points):
    cutter, given_out = StopStrings(stops), ""
    for piece in pieces(text, points):
        given_out += cutter.feed(piece)
        if cutter.matched:
            break
    given_out += cutter.flush()
    end = next((i for i in range(len(text) + 1) if text[:i].endswith(tuple(stops))), None)
    assert given_out + (cutter.matched or "") == text[:end]
    assert (cutter.matched is None) == (end is None)


@given(
    st.lists(st.text("ab", min_size=1, max_size=3), max_size=8),
    st.sampled_from([["#", "!"], ["#!#!"], ["x#!y"]]),
)
def test_a_transcript_keeps_just_the_tokens_that_hold_text(tokens, ending):
    transcript = Transcript([1])
    for index, token in enumerate(tokens + ending):
        transcript.feed(Delta(0, token_ids=[index], tokens=[token], logprobs=[-1.0], stop_reason="#!"))
    assert transcript.generation().token_ids == list(range(len(tokens) + ending[0].startswith("x")))
