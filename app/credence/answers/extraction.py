"""Finding the part of a reply that answers, whatever the kind of answer."""

import re
from itertools import islice

from credence.answers.excerpts import both_ends, spoken_part
from credence.answers.words import EMPTY_WORDS, plain_words

# What introduces an answer: "The final answer is", "**Answer:**", "the best option would be".
STATED = (
    r"(?i:(?:\b|(?<=_))(?:answer|(?:correct|best|right|final) (?:option|choice|result|letter))[*_]{0,2}"
    r"(?:(?: to (?:the|this|your) question| here)? (?:is|are|would be|must be|should be|will be)\b| ?[:：=]|"
    r" - )|<answer>|答案[是为]?)[\s:：*_]{0,8}"
)
# Not after an initial or a short abbreviation, nor after a colon that introduces the next line.
SENTENCE_END = re.compile(
    r"(?<=[^\W\d_]{3}[.!?])(?<!Mrs\.)\s|(?<=\d\d[.!?])\s|(?<=[\"”)][.!?]|\.[\"”])\s|(?<=[^:\s])[ \t]*\n"
)
_REPLY_CHARACTERS = 6000
_NEXT_QUESTION = re.compile(
    r"\n[ \t#*]{0,8}(?:Question|Q|Problem|Exercise|User|Human)(?: ?\d+)?\**[:.](.{0,400})", re.IGNORECASE
)
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")

NEGATION = re.compile(
    r"\b(?:no|not|never|neither|none|cannot|false|without|except)\b|n['’]t\b", re.IGNORECASE
)
_CLAUSE = (
    r"(?:(?! (?:but|rather|because|since|so|and (?:it|is|the)|which|while|whereas)\b)[^,;:.!?\n()—]|"
    r"(?<=\d)[.,](?=\d)|(?<=\b[A-Z])\.)"
)
_DENIED = re.compile(
    rf"(?i:(?:\bnot|n['’]t) (?:think|believe|say)\b|\bI doubt\b){_CLAUSE}{{0,120}}|"
    r"(?i:\bnot(?! (?:only|just|surprisingly)\b)|n['’]t|\bcannot|\bnever|\brather than|\binstead of|"
    r"\bunlike|\banything but|\bneither|\bnor|\bno longer|\bas opposed to|\brul(?:es?|ing) out|"
    r"\beliminat(?:e|ing)(?= [Oo]ption| \(?[A-Z]\b))"
    rf" (?P<denied>(?:(?! (?:is|are|was|were|until)\b){_CLAUSE}){{1,120}})|"
    r"(?:不是|并非|而非)[^，。；,;而]{1,20}"
)
_DENIED_SUBJECT = re.compile(
    r"(?:^|(?<=[,;.!?\n]))[^,;.!?\n]{1,60}?\b(?:(?:is|are|was|were|does|did|do|can)(?: ?not|n['’]t)\b|"
    r"is (?=wrong|incorrect|false|ruled out))(?P<denied>[^,;.!?\n]{0,120})"
)
_VERDICTS = frozenset(plain_words("right wrong incorrect false true ruled out one best option choice really"))
_WITHDRAWN = re.compile(
    r"\b(?:many|some|most|people|you|one|often|commonly)\b[^.,;\n]{0,20}\b(?:think|thought|believe|assume|"
    r"say|guess|expect)[^.;\n]{0,80}?[,.;] (?=but\b|however\b|no\b|in fact\b|actually\b)|"
    r"^[^\n]{1,120}?[,.?…—] ?(?=(?:no|wait|sorry)[,:] |no wait|I mean[t, ]|correction:|actually,? (?:no|it))",
    re.IGNORECASE,
)


def answer_text(reply: str, question: str) -> str:
    """A reply without its thoughts, a code fence, or further questions that the model made up."""
    text = spoken_part(reply)
    for found in islice(_NEXT_QUESTION.finditer(text, 0, _REPLY_CHARACTERS), 3):
        before, words = text[: found.start()].rstrip(), set(plain_words(found[1]))
        novel = words - set(plain_words(question)) - EMPTY_WORDS
        is_restated = 4 * len(novel) < len(words) and not any(map(str.isdigit, novel))
        if not is_restated and not re.search(r":\W*$|\A\W*let\b.*\Z", before, re.IGNORECASE):
            text = before
            break
    return both_ends(unfenced(text), _REPLY_CHARACTERS)


def unfenced(reply: str) -> str:
    fenced = re.fullmatch(r"```\w*\n(.*)```", reply.strip(), re.DOTALL)
    return fenced[1] if fenced else reply


def boxed(text: str) -> str | None:
    """What the last `\\boxed{}` holds, together with any boxes that are listed just before it."""
    contents: list[str] = []
    last_end = 0
    for box in list(_BOX.finditer(text))[-8:]:
        depth = 1
        for brace in re.finditer("[{}]", text[box.end() :]):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                between = text[last_end : box.start()]
                is_listed = re.fullmatch(r"[\s$]{0,4}(?:,|,? ?and|,? ?or)[\s$]{0,4}(?:\w ?= ?)?", between)
                last_end = box.end() + brace.end()
                contents = [*(contents if is_listed else []), text[box.end() : last_end - 1].strip()]
                break
    return " or ".join(contents) or None


def affirmed(text: str, question: str) -> str:
    """The text without what it denies or takes back. Repeating the question's negation denies nothing."""
    asked = set(plain_words(question))
    asks_negative = NEGATION.search(question) or re.search(r"(?i)\b(?:incorrect|wrong|untrue)\b", question)

    def without_subject(found: re.Match[str]) -> str:
        """Of "Canberra is not the capital", all is denied."""
        denied = set(plain_words(found["denied"]))
        return " " if denied <= asked | EMPTY_WORDS | _VERDICTS else found[0]

    def without_object(found: re.Match[str]) -> str:
        denied = [word for word in plain_words(found["denied"] or "") if word not in EMPTY_WORDS]
        return found[0] if asks_negative and asked.issuperset(denied[:1]) else " ; "

    text = _WITHDRAWN.sub("", text)
    if not asks_negative and re.search(r"not\b|n['’]t\b|wrong|incorrect|false|ruled", text):
        text = _DENIED_SUBJECT.sub(without_subject, text)
    return _DENIED.sub(without_object, text)
