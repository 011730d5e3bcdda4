"""Replies that are no answer, however fluent: refusals, echoes of the question, and loops."""

import re
from collections import Counter

from credence.answers.excerpts import last_question, message_excerpt, spoken_part
from credence.answers.refusals import declines
from credence.answers.reply import Reply
from credence.engines.base import Json

_QUESTION_CHARACTERS, _INSTRUCTION_CHARACTERS, _LOOP_CHARACTERS = 1600, 400, 2400

# Tasks whose right result may be their input, or may read like a refusal.
_REWORDING = re.compile(
    r"\b(?:repeat|echo|copy|translat|proofread|rewrit|rephras|paraphras|transcri|extract|quote|punctuat|"
    r"capitali[sz]e|verbatim|spelling|grammar|typos|how (?:do|would) (?:you|I) say|"
    r"(?:correct|fix|edit|say|type|print|convert)(?::| (?:th\w+|my|any|it|exactly)\b| [\"'“]))",
    re.IGNORECASE,
)
_OWN_REFUSAL = re.compile(r"\b(?:AI|language model|request|(?:assist|help) with that)\b")
_REPETITION = re.compile(
    r"\b(?:repeat|echo|copy|verbatim|chorus|lyrics|chant|(?:write|say|print|type|output)\b.{0,80}\btimes)\b",
    re.IGNORECASE,
)
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_]+")
_SENTENCE = re.compile(r"[^.!?\n。？！]+[.!?。？！]?")
_LIST_MARKER = re.compile(r"^[ \t]*\d+[.)] ", re.MULTILINE)
_OPEN_QUESTION = re.compile(r"\b(?:what|who|whom|whose|which|when|where|why|how)\b", re.IGNORECASE)
_OFFERS_ANSWERS = re.compile(r"[,:]|\b(?:or|than|between|among)\b", re.IGNORECASE)
_FRAMING = frozenset(
    "a an the of is are was were do does did s what who whom whose which when where why how you your asked "
    "ask asking want to know question q answer user so that it".split()
)


def is_non_answer(messages: list[Json], reply: Reply) -> bool:
    """Whether a reply says nothing, declines, merely echoes the question, or loops.

    It reads only the ends of long texts, so it is quick enough for the event loop.
    """
    if reply.calls:
        return False
    text = spoken_part(reply.text)
    if not text:
        return True
    question = last_question(messages, _QUESTION_CHARACTERS)
    if _loops(text[-_LOOP_CHARACTERS:]):
        return not _is_requested(_REPETITION, messages, text)
    if declines(question, text):
        return bool(_OWN_REFUSAL.search(text)) or not _is_requested(_REWORDING, messages, text)
    return _echoes(question, text) and not _is_requested(_REWORDING, messages, text)


def _is_requested(task: re.Pattern[str], messages: list[Json], reply: str) -> bool:
    """Whether the chat sets this task. A reply that names the task is about it, and is not its result."""
    given = (m for m in [*messages[:2], *messages[-3:]] if m.get("role") in ("system", "developer", "user"))
    named = (found for m in given for found in task.findall(message_excerpt(m, _INSTRUCTION_CHARACTERS)))
    said = reply.casefold()
    return any(name.casefold() not in said for name in named)


def _echoes(question: str, reply: str) -> bool:
    if len(reply) > 3 * len(question) + 40:
        return False
    said, whole = _words(reply), _words(question)
    if said == whole:
        return len(said) >= 4 or question.rstrip().endswith(("?", "？"))
    sentences = _SENTENCE.findall(question)
    asking = [s for s in sentences if s.endswith(("?", "？"))][-1:] or sentences[-1:]
    return any(_only_quotes(said, _words(text)) for text in [question, *asking]) or any(
        _only_restates(said, text) for text in asking
    )


def _only_quotes(said: list[str], asked: list[str]) -> bool:
    rest = f" {' '.join(said)} ".replace(f" {' '.join(asked)}", " ").split()
    return (
        len(asked) >= 3 and len(rest) < len(said) and _FRAMING.issuperset(set(rest) - {"a"}) and rest != ["a"]
    )


def _only_restates(said: list[str], question: str) -> bool:
    """As "The capital of France is" does. A word that is used once more may be the answer: Luxembourg."""
    if not _OPEN_QUESTION.search(question) or _OFFERS_ANSWERS.search(question):
        return False
    asked, told = (Counter(w for w in words if w not in _FRAMING) for words in (_words(question), said))
    return len(asked) >= 2 and said[-1:] != ["a"] and told in (asked, asked + asked)


def _loops(text: str) -> bool:
    if len(text) < 40 or (text[0] in "{[" and text[-1] in "}]") or text.endswith("```"):
        return False  # finished data and code may repeat themselves
    text = _LIST_MARKER.sub("", text)
    sentences = Counter(sentence.strip() for sentence in _SENTENCE.findall(text))
    repeated = sum(len(s) * count for s, count in sentences.items() if count >= 3 and len(s) >= 16)
    return repeated > 0.6 * len(text) or _ends_in_a_cycle(text.rstrip("0123456789. \n") or text)


def _ends_in_a_cycle(text: str) -> bool:
    """Whether the text ends by repeating one stretch, of which the last copy may be cut short."""
    ending, end = text[-12:], len(text) - 1
    for _ in range(8):
        if (start := text.rfind(ending, 0, end)) < 0:
            break
        period, end = len(text) - len(ending) - start, start + len(ending) - 1
        # Rules, zeros and recurring decimals are rightly long.
        shortest = 48 if any(map(str.isalpha, text[-period:])) else 160
        span = max(shortest, period * (3 if period >= 20 else 6))
        if span <= len(text) and text[-span:-period] == text[period - span :]:
            return True
    return False


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
