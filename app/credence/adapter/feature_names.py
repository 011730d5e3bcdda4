"""The names of the features that heads hold weights for. A stored head names its own, which must be these."""

from typing import Literal

Purpose = Literal["answer", "prefix", "question", "supplied", "field", "thought", "claim"]


def _each(group: str, names: str) -> list[str]:
    return [f"{group}.{name}" for name in names.split()]


def _summary(group: str) -> list[str]:
    return _each(group, "highest top_three mean sum lowest first opening closing probability count")


_BRIEF = "any highest mean sum closing"
_PROMPT = [
    *_each("wording", "length numbers longest_number question_mark non_ascii function personal asks"),
    *_each("passage", "any sentences best_coverage second_coverage words_found words_missing"),
]
_ANSWER = [
    *_summary("all"),
    *_summary("novel"),
    *_summary("claim"),
    "novel.share",
    *_each("claim", "share any"),
    *_PROMPT,
    *_each(
        "grounding", "nothing_new new_words found asked support its_coverage its_support same best product"
    ),
    *_summary("digits"),
    *_each("digits", "any share"),
    *_each("results", _BRIEF),
    *_each("operators", _BRIEF),
    *_each("numbers", "used new longest_new equations"),
]
READ_FEATURES: dict[Purpose, list[str]] = {
    "answer": _ANSWER,
    "prefix": [*_ANSWER, *_summary("recent"), "temperature"],
    "question": [*_PROMPT, "temperature"],
    "thought": [*_ANSWER, *_summary("recent"), "temperature"],
    "supplied": _ANSWER,
    "field": [
        *_summary("value"),
        *_each("value", "null string boolean mentioned null_with_key words_found near_key holds_key"),
        *_each("value", "earlier_twin later_twin"),
        *_each("record", "null_share length fields offset surprisal"),
    ],
}
TAP_FEATURES: dict[Purpose, list[str]] = {
    "answer": _summary("span"),
    "prefix": [*_summary("span"), "temperature"],
    "question": ["temperature"],
    "thought": [*_summary("span"), "temperature", "place"],
    "supplied": _summary("span"),
    "field": _summary("span"),
    "claim": [
        *_summary("span"),
        "place",
        *_each("source", "any missing_share missing missing_pairs best_sentence missing_number missing_name"),
        *_each("source", "novel_surprisal highest mean"),
    ],
}
