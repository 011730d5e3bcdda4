"""Where answers are cut, whatever the tokens and chunks."""

import json
from itertools import pairwise
from pathlib import Path

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from credence.scoring.generation import Generation, Position
from credence.scoring.positions import PositionFinder, positions_in
from credence.scoring.segmenters import Paragraphs, Sentences, new_segmenter
from credence.settings import STRATEGIES

CASES = list(map(json.loads, (Path(__file__).parent / "cases/segments.jsonl").read_bytes().splitlines()))
FAMILY = "👨\u200d👩\u200d👧"
PARTS = [
    "a",
    " Word",
    ".",
    "!",
    " ",
    "\n",
    "\r\n",
    "\n\n",
    "```",
    "1.",
    "3.5",
    " Dr.",
    "。",
    "好",
    "🎉",
    FAMILY,
    "🇫🇷",
    '"',
]
LOOKING_AHEAD = [" B.", " It", " no.", " [", "2]", "$$", "\\[", "\\]", "「", "」", "¹"]
token_lists = st.lists(st.sampled_from(PARTS), max_size=80)


def answer(tokens, text=None, reasoning="", logprobs=None):
    text = "".join(tokens) if text is None else text
    return Generation(
        [1], [0] * len(tokens), logprobs or [-1.0] * len(tokens), text, False, tokens, reasoning
    )


def cut(text, starts):
    return [text[a:b] for a, b in pairwise([0, *starts, None])]


@pytest.mark.parametrize(
    "segments",
    [
        ["One.\n\n", "Two.\n \t\n\n", "  Three.\n\n"],
        ["\n\nOne.\r\n\r\n", "Two.\r\nStill two."],
        ["Steps:\n\n", "1. Add.\n2. Halve.\n\n", "- Done"],
        ["Code:\n\n", "```python\na = 1\n\n\nb = 2\n```\n\n", "After."],
        ["````\n```\n\ninner\n```\n\n````\r\n\r\n", "After."],
        ["1. ~~~\n   a\n\n   b\n   ~~~\n\n", "After."],
        ["```inline``` is no fence.\n\n", "After."],
        ["```\nnever closed\n\nmore"],
        ["你好。\n\n", "🎉 再见。"],
        ["\\begin{align}\na \\\\[2pt]\n\n\\begin{cases}b\\end{cases}\n\nc\n\\end{align}\n\n", "After."],
        ["Cost: $$\n\n", "`$$` is a process.\n\n", "```\n$$\n```\n\n", "After."],
        ["$$\n" + "never closed " * 200 + "\n\n", "After."],
    ],
)
def test_paragraphs(segments):
    text = "".join(segments)
    assert cut(text, Paragraphs().feed(text)) == segments


@pytest.mark.parametrize(
    "segments",
    [
        ["It costs $3.50 a kilo. ", "Is that 1.5 times more? ", "Yes!"],
        ["Dr. Ngata met Mrs. Li at 5 p.m. Monday, e.g. In town. ", "J. K. Rowling came too."],
        ["See Fig. 2 and No. 7. ", "The answer is no. ", "Really."],
        ["Steps:\r\n", "1. Add 2.\r\n", "2. Halve it. ", "Then stop.\n", "**Step 3.** Check.\n", "b. Done"],
        ['He said "Stop." ', "(It was late.) ", "Wait... what... ", "Fine."],
        ["Run:\n", "```\nx = 1. Y = 2.\nz()\n```\n", "Done."],
        ["今天下雨。", "他说：「好！」", "对吗？！", "对。"],
        [f"Great! 🎉{FAMILY} ", "Next.👍🏽 ", "Last. 🎉"],
        ["Take vitamin C. ", "It helps Michael B. Jordan in the U.S. Army, in the U.S. ", "They say so."],
        ["No. ", "The answer is C. S. Lewis, not F. Scott Fitzgerald or А. С. Пушкин."],
        [
            "Lt. Col. Ames wrote fig. S2, Eq. (3) and vol. II. ",
            "It took 5 min. ",
            "Paris is at 20 °C. ",
            "Good.",
        ],
        ["It rose.[1][2] ", "It fell. [3, 4] ", "So.[^1] ", "[This link](http://a.b) says 5! = 120."],
        ["母は「もう寝なさい。明日は早い。」と言った。", "“走吧。”", "他说。"],
        ["So $$a. B$$ and \\(n! K\\) hold. ", "Next."],
    ],
)
def test_sentences(segments):
    text = "".join(segments)
    assert cut(text, Sentences().feed(text)) == segments


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["fault"])
def test_cases(case):
    text, segmenter = case["input"]["text"], new_segmenter(case["input"]["strategy"], 0.0)
    assert cut(text, segmenter.feed(text, 0.0)) == case["expected"]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(PARTS + LOOKING_AHEAD), max_size=80), st.sampled_from([Paragraphs, Sentences])
)
def test_text_is_cut_alike_whole_and_by_character(tokens, kind):
    text, piecemeal = "".join(tokens), kind()
    starts = kind().feed(text)
    assert [start for character in text for start in piecemeal.feed(character)] == starts
    assert not starts or all(segment.strip() for segment in cut(text, starts))


@given(token_lists, st.sampled_from(STRATEGIES), st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9))))
def test_positions_do_not_depend_on_chunks_or_on_text_that_lags(tokens, strategy, steps):
    text, finder, found, count, offset = "".join(tokens), PositionFinder(strategy, 0.5), [], 0, 0
    for more_tokens, more_text in [*steps, (len(tokens), len(text))]:
        count += more_tokens
        new = text[offset : min(offset + more_text, len("".join(tokens[:count])))]
        found += finder.feed(tokens[:count], [-1.0] * count, "", new)
        offset += len(new)
    assert found == positions_in(answer(tokens), strategy, 0.5)


@given(token_lists, st.sampled_from(STRATEGIES))
def test_no_segment_is_blank_or_splits_a_character_and_each_read_covers_its_text(tokens, strategy):
    tokens = [character for token in tokens for character in token]
    text, positions = "".join(tokens), positions_in(answer(tokens), strategy, 0.5)
    ends = [position.end for position in positions]
    assert not ends or all(segment.strip() for segment in cut(text, ends))
    assert set(ends) <= {match.end() for match in regex.finditer(r"\X", text)}
    assert [text[: p.tokens].rstrip() for p in positions] == [text[:end].rstrip() for end in ends]


def test_periodic_cuts_every_thirty_tokens_and_entropy_after_a_surprise():
    logprobs = [-3.0 if index in (2, 14, 16, 40) else -0.1 for index in range(65)]
    long = answer([" a"] * 65, logprobs=logprobs)
    assert positions_in(long, "periodic") == [Position(30, 60), Position(60, 120)]
    assert [position.tokens for position in positions_in(long, "entropy", 2.0)] == [15, 41]


def test_offsets_skip_reasoning_tags_and_parts_of_characters():
    tokens = [
        "<think>",
        "\n",
        "One",
        ".\n\n",
        "Two",
        "</think>",
        "\n\n",
        "One",
        "\ufffd",
        "🙂",
        "\n\n",
        "Two",
    ]
    assert positions_in(answer(tokens, "One🙂\n\nTwo", "One.\n\nTwo"), "paragraph") == [Position(11, 6)]


def test_a_stray_byte_does_not_lose_the_trail():
    assert positions_in(answer(["A", "", " b", "\n\n", "C"], "A\ufffd b\n\nC"), "paragraph") == [
        Position(4, 6)
    ]


def test_tokens_that_do_not_spell_the_text_give_no_position():
    tokens = [f"token_id:{index}" for index in range(20)] + ["A", "\n\n", "B"]
    assert positions_in(answer(tokens, "A\n\nB"), "paragraph") == []


def test_thousands_of_breaks_take_few_reads_whose_prefixes_add_up_linearly():
    tokens = ["a", "\n\n"] * 65536
    positions = positions_in(answer(tokens), "paragraph")
    assert 64 < len(positions) < 130
    assert positions[-1].tokens > 0.8 * len(tokens)
    assert sum(position.tokens for position in positions) < 10 * len(tokens)
