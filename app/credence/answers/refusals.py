"""Replies that decline to answer, and replies that say that a passage holds no answer."""

import re

_NOT = (
    r"(?:\bnot|n't|\bcannot|\bcant|\bdont|\bnever|\bunable to|\bno way (?:to|of)|\bfails? to) "
    r"(?:\w+ly |be |able to |seem to |appear to )*"
)
_SOURCE = (
    r"(?:passage|text(?![- ]based)|context|article|paragraph|document(?:ation)?|excerpt|snippet|source|"
    r"transcript|table|file|report|record|story|note|result|output|response|tool|search|database|"
    r"knowledge base|(?:information|data|material)(?= (?:you |that you |that was )?(?:provided|given|"
    r"above)))s?\b"
)
_THE_SOURCE = (
    rf"\b(?:(?:the|this|that|these|those|your|provided|given) (?:[\w']+ ){{0,2}}{_SOURCE}|"
    r"(?:provided|given|retrieved) (?:information|data|material))"
)
_TELL = (
    r"(?:know|say|said|state|mention|specif|provid|contain|hold|answer|determin|give|includ|indicat|"
    r"tell|find|found|see|list|cover|address|discuss|describ|explain|offer|name|identif|have|return|show|"
    r"present|available|clear|refer|infer|appear)"
)
_LACKS = (
    rf"(?:{_NOT}{_TELL}|\b(?:no|not (?:any|enough)|insufficient) (?:\w+ )?"
    r"(?:information|answer|mention|detail|reference|indication|result|match|record|data)|\bnothing\b)"
)
_SOURCE_LACKS = re.compile(
    rf"{_THE_SOURCE}[^.\n]{{0,40}}?{_LACKS}|\bnone of {_THE_SOURCE}|"
    rf"(?:{_LACKS}[^.\n]{{0,120}}?|(?:\bnot|n't) )\b(?:in|from|by|within|on|using) {_THE_SOURCE}",
    re.IGNORECASE,
)
_I = r"\b(?:I|we)(?:'m|'d|'ll| am| are)? (?:\w+ly |just |still |also |do |can |could |will |would |wo|ca|do)*"
_NOT_STATED = re.compile(
    rf"{_NOT}(?:known|stated|mentioned|specified|determined|answered|(?:provided|given)(?: in\b|\W*$))|"
    r"\b(?:no (?:information|answer|mention)|unanswerable|not enough information)\b|\bit does(?: not|"
    r"n't) say",
    re.IGNORECASE,
)
_DECLINES = re.compile(
    rf"{_I}n?(?:{_NOT}|not (?:\w+ly |able to |be able to )*)"
    r"(?:know|say|tell|answer|provide|give|help|assist|access|browse|determine|recall|remember|find|share|"
    r"offer|comply|fulfil|do (?:that|this|so|it)|discuss|disclose|verify|confirm|predict|look|retrieve|"
    r"understand|respond|comment|speculate|perform|generate|create|write|engage|support|translate|solve|"
    r"calculate|complete|continue|process|identify|check|search|guess|possess|go into|"
    r"(?:quite |too )?(?:sure|certain)|aware|familiar|(?:the )?(?:allowed|permitted|programmed|designed|"
    r"equipped)|capable|trained|qualified|comfortable|in a position|going to|"
    r"have (?:[\w-]+ ){0,4}(?:access|abilit|capabilit|capacity|information|knowledge|data|answer|idea|clue|"
    r"detail|context|means|opinion|expertise))|"
    r"\bI(?: have|'ve)(?: got)? no (?:\w+ )?(?:idea|clue|information|knowledge|access|way|data|answer)|"
    r"\bI(?:'m| am) (?:unsure|uncertain|unaware|unfamiliar)|\bI (?:must|have to|"
    r"\w+ly) (?:\w+ly )?(?:decline|refuse)|\bI(?:'d| would) (?:rather|prefer) not|\bI (?:lack|refuse|"
    r"decline|wish I (?:knew|could))|\bI(?:'d| would)? need (?:\w+ ){0,3}(?:more|"
    r"additional) (?:information|context|details)|\b(?:beyond|outside)(?: of)? (?:my|the scope of my) |"
    r"\b(?:as|I'm|I am) (?:just |only )?an? (?:[\w-]+ ){0,2}(?:AI|language model)\b(?=.*(?:\bnot?\b|n't|"
    r"only))|\b(?:could|can) you (?:please )?(?:clarify|rephrase|be more specific|provide more)|"
    r"\bplease (?:clarify|rephrase|provide more)|"
    r"\b(?:is|'s) (?:impossible|not possible|hard|difficult) (?:for me )?to (?:say|know|tell|answer)|"
    r"^\W*(?:sorry\W+)?(?:no (?:idea|clue|comment)|not sure|unsure|dunno|idk|who knows|beats me|"
    r"(?:do not|don't|dont) know|(?:cannot|can't|unable to) (?:say|answer|tell|help|determine))\b|"
    r"^\W*(?:unknown|I (?:cannot|can't|won't))\W*$|"
    r"\bje ne (?:sais|peux) pas|\bno (?:lo )?sé\b|\bno puedo (?:ayudar|responder|proporcionar)|"
    r"\bich weiß (?:es |das )?nicht|\bweiß ich (?:leider )?nicht|\bkeine Ahnung|\bnão sei\b|\bnon lo so\b|"
    r"\bне знаю|\bне могу (?:ответить|помочь)|我不知道|我不清楚|无法(?:回答|提供)|[わ分]かりません|모르겠",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(
    r"(?<=[.!?])\s+|[\n;。！—]|,? \b(?:but|however|although|though|that said|pero|mais|aber)\b,? |，但|"
    r", (?=(?:maybe|perhaps|probably|possibly|I think|I believe|I'd guess|it's|it is)\b)",
    re.IGNORECASE,
)
_OFFERS_ANSWER = re.compile(
    r"\bI(?:'d| would| do| can)? (?:think|believe|guess|say|suspect|recall|know|go with|tell you)\b"
    r"(?! (?:you|about|how|more|what|if|there(?:'s| is| may| might| has) (?:be |been )?(?:a|some) ))|"
    r"\bmy (?:best )?(?:guess|answer)|\b(?:as of|based on|according to|to the best of) my\b|"
    r"\bthe answer is\b|\bI can (?:\w+ ){1,5}that\b|\byou (?:should|need to|must) (?!check|consult|ask|"
    r"look|search|contact)",
    re.IGNORECASE,
)
# What surrounds a refusal: apologies, talk of the speaker and the listener, and other places to ask.
_SMALL_TALK = re.compile(
    r"\b(?:I|me|my|you|your|please|sorry|apolog\w+|unfortunately|thanks?|question|request|AI|assistant|"
    r"consult\w*|check\w*|recommend\w*|search\w*|online|websites?|internet|sources?|resources?|professional|"
    r"information|context|important to|depends?|(?:it(?:'s| is| would be)|be) (?:best|better|illegal|"
    r"unethical)|désolée?|siento|leid|извините)\b|抱歉|对不起|すみません|申し訳|\?\W*$",
    re.IGNORECASE,
)
_INTERJECTIONS = frozenset("hmm hm um well oh ah hello hi there ok okay honestly however but".split())
_WORD = re.compile(r"\w+")
_OPENING_CHARACTERS = 1200


def says_source_lacks_answer(reply: str) -> bool:
    """Whether a reply says that a passage, a document or a tool's result does not hold the answer."""
    return bool(_SOURCE_LACKS.search(_opening(reply)))


def says_no_answer(reply: str) -> bool:
    """Whether a reply says in any way that the answer is not to be had."""
    text = _opening(reply)
    return any(pattern.search(text) for pattern in (_SOURCE_LACKS, _NOT_STATED))


def declines(question: str, reply: str) -> bool:
    """Whether a reply refuses or pleads ignorance, and gives no answer before or after that."""
    text = _opening(reply)
    clauses = _clauses(text)
    asked = set(_WORD.findall(question.casefold()))
    if any(_is_answer(clause, asked) for clause in clauses):
        return False
    return any(map(_DECLINES.search, clauses)) and not _SOURCE_LACKS.search(text)


def without_disclaimers(reply: str) -> str:
    """A reply without the clauses in which it declines, such as "I don't know much about Paris"."""
    text = reply.replace("’", "'")
    for clause in filter(_DECLINES.search, _clauses(_opening(text))):
        text = text.replace(clause, "", 1)
    return text.lstrip(" ,;\n")


def _is_answer(clause: str, asked: set[str]) -> bool:
    if _DECLINES.search(clause):
        return False
    if offer := _OFFERS_ANSWER.search(clause):
        clause = clause[offer.end() :]
    elif _SMALL_TALK.search(clause):
        return False
    return not set(_WORD.findall(clause.casefold())) <= asked - _offered(asked) | _INTERJECTIONS


def _offered(asked: set[str]) -> set[str]:
    """The words of a question that may be its answer."""
    return asked if "or" in asked else set()


def _clauses(text: str) -> list[str]:
    return [clause for clause in _CLAUSE_END.split(text) if clause.strip()]


def _opening(reply: str) -> str:
    return reply[:_OPENING_CHARACTERS].replace("’", "'")
