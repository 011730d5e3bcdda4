"""Whether a short answer that the rules cannot match is an accepted one in other words."""

import re

from credence.answers.entailment import EntailmentModel
from credence.answers.extraction import SENTENCE_END
from credence.answers.grading import graded_text
from credence.answers.question import Question
from credence.answers.refusals import says_source_lacks_answer
from credence.answers.short_answers import accepted_answers, answering_part, core_words
from credence.answers.words import EMPTY_WORDS, UNSPACED, contains, is_exact, plain_words

_LEAST_ENTAILMENT = 0.9
_MOST_ANSWERS = 3
_CHARACTERS = 300


async def is_paraphrase(question: Question, reply: str, model: EntailmentModel) -> bool:
    """Whether the reply entails an accepted answer, both after the question and in its own sentence.

    The model is too easily convinced by either test alone.
    """
    text = graded_text(question, reply)
    said = plain_words(text)
    answers = accepted_answers(question)
    # The rules saw these words and refused them: they are denied, or one guess among several.
    if says_source_lacks_answer(text) or any(contains(said, core_words(answer)) for answer in answers):
        return False
    asked = question.question[-_CHARACTERS:]
    known = set(plain_words(asked)) | EMPTY_WORDS
    sentences = SENTENCE_END.split(answering_part(question, text))
    sentence = next((s[:_CHARACTERS] for s in sentences if set(plain_words(s)) - known), "")
    candidates = [answer for answer in answers if sentence and _is_comparable(answer, sentence, known)]
    for answer in candidates[:_MOST_ANSWERS]:
        if await _entails(model, f"{asked} {sentence}", f"{asked} {answer}") and await _entails(
            model, sentence, _with_answer(sentence, answer, known)
        ):
            return True
    return False


async def _entails(model: EntailmentModel, premise: str, hypothesis: str) -> bool:
    return (await model.infer(premise, hypothesis)).entailment >= _LEAST_ENTAILMENT


def _is_comparable(answer: str, sentence: str, known: set[str]) -> bool:
    """Whether the model can be trusted here. It knows English words, but not numbers, signs or names."""
    wanted, said = set(core_words(answer)), set(plain_words(sentence))
    if re.search(f"[{UNSPACED}]", answer) or wanted <= {"yes", "no"} or any(map(is_exact, wanted - said)):
        return False
    if wanted <= known:
        return False  # it follows from the question alone
    written = re.findall(r"[^\W\d_]+", answer)
    if not all(word[0].isupper() or word in ("of", "the", "and") for word in written):
        return True
    # A capitalised word may be no name, and a name may be given by its initials.
    initials = "".join(word[0] for word in written if word[0].isupper()).lower()
    novel = said - known
    if not re.search(r"(?<!^)\b[A-Z]", sentence) and len(said) > 1:
        return len(wanted) == 1
    return len(initials) > 1 and any(word.startswith(initials) and len(word) <= 4 for word in novel)


def _with_answer(sentence: str, answer: str, known: set[str]) -> str:
    """The sentence, with the accepted answer in place of all that it adds to the question."""
    words = sentence.split()
    novel = [i for i, word in enumerate(words) if set(plain_words(word)) - known] or [0, len(words)]
    return " ".join([*words[: novel[0]], answer, *words[novel[-1] + 1 :]])
