"""Which sentences of an answer claim something, and so can be right or wrong."""

import re

from credence.answers.refusals import declines

_LONGEST_READ = 400
_MOST_HEADING_WORDS, _MOST_LEAD_IN_WORDS = 8, 12
_MARKER = re.compile(r"(?:[-*+•>]|\d{1,3}[.)])(?:\s+|$)")
_WORD = re.compile(r"[^\W_]+")
_NOT_PROSE = re.compile(r"""```|~~~|#{1,6}\s|\{|\[\s*[\[{"]|"[^"\n]*"\s*:|</?\w+[^>]*>$""")
_BOLD_LINE = re.compile(r"(\*\*|__)[^*_]*[^*_.!]\1:?")
_POINTS_AHEAD = re.compile(
    r"\b(?:here(?:'s| is| are)|following|follows?|below|steps|summary|overview)\b", re.I
)
_PLEASANTRY = re.compile(
    r"(?:hi|hello|hey|dear|good (?:morning|afternoon|evening)|(?:best |kind )?regards|sincerely)\b"
    r"[\w ,]{0,20}\W*$|"
    r"(?:sure(?: thing)?|certainly|of course|absolutely|ok(?:ay)?|alright|no problem|you(?:'re| are) welcome|"
    r"(?:that(?:'s| is) a |what a )?(?:great|good|excellent) question|good luck|enjoy)\W*$|"
    r"(?:(?:sure|certainly|of course),? )?(?:I(?:'d| would|'ll| will|'m| am) (?:be )?(?:happy|glad|here) to|"
    r"I can (?:help|assist|provide|give|summari[sz]e|explain)\b|"
    r"here(?:'s| is| are) (?:a|an|the|some|your) (?:\w+ ){0,2}(?:summary|overview|answer)\b)"
    r"(?!.*\b(?:that|confirm|say|report)\b \w)|"
    r"(?:I )?hope (?:this|that|it|you)\b|thank(?:s\b(?! to)| you)[^,;]*(?:,[\w ]{0,20})?\W*$|"
    r"(?:if you (?:have|need|want|would like|'d like) (?:any|more|further|additional)\b.*)?"
    r"(?:please )?(?:let me know|(?:feel free|(?:don't|do not) hesitate) to (?:ask|contact|reach|let|share)|"
    r"just ask|I(?:'m| am) here to)",
    re.IGNORECASE,
)
# What opens as a pleasantry can go on to state something.
_SUBSTANCE = re.compile(r"\d|:\s+\w")


def makes_claim(sentence: str, is_whole_answer: bool = False) -> bool:
    """False for a greeting, an offer, a refusal, a question, a heading, a lead-in, code and data.

    An answer that is nothing but a bold phrase has no heading.
    """
    text = sentence[:_LONGEST_READ].strip().replace("’", "'")
    if marker := _MARKER.match(text):
        text = text[marker.end() :]
    words, ending = _WORD.findall(text), sentence.rstrip("*_ \n")[-1:]
    if not words or _NOT_PROSE.match(text) or ending in "?？":
        return False
    if _PLEASANTRY.match(text) and not _SUBSTANCE.search(text):
        return False
    if ending in ":：":
        return len(words) > _MOST_LEAD_IN_WORDS and not _POINTS_AHEAD.search(text)
    if _BOLD_LINE.fullmatch(text) and len(words) <= _MOST_HEADING_WORDS:
        return is_whole_answer
    return not (re.search(r"\bI\b", text) and declines("", text))
