"""Whether an answer is right by the rules. A score is the probability of being graded right."""

from typing import Any

from credence.answers.extraction import answer_text, unfenced
from credence.answers.json_leaves import leaves_in
from credence.answers.mathematics import gives_result
from credence.answers.non_answers import is_non_answer
from credence.answers.options import chosen_labels
from credence.answers.question import Question
from credence.answers.refusals import says_no_answer
from credence.answers.reply import Reply
from credence.answers.short_answers import accepted_answers, answering_part, gives
from credence.answers.thoughts import without_thoughts
from credence.answers.tool_calls import accepted_calls, makes_calls, paired, same_leaves, same_value
from credence.answers.wording import chat, question_text
from credence.engines.base import Json


def is_right(question: Question, reply: str) -> bool:
    """Whether the rules alone find a text right. With a formula, it blocks on math-verify."""
    return bool(grade_by_rules(question, Reply(reply)))


def grade_by_rules(question: Question, reply: Reply) -> bool | None:
    """Whether a reply is right, or None for a short answer that may be right in other words."""
    if not (question.answers or question.has_sources) and "tools" in question.request:
        return not reply.calls and not is_non_answer(chat_of(question), reply)
    if reply.calls:
        if question.task == "json":
            return any(makes_calls(reply.calls, answer) for answer in question.answers)
        # A function can be the form in which an answer is to be given, unless the row leaves a call open.
        is_open = "tools" in question.request and question.request.get("tool_choice", "auto") == "auto"
        return len(reply.calls) == 1 and not is_open and is_right(question, reply.calls[0].arguments)
    if question.task == "json":
        given = leaves_in(unfenced(without_thoughts(reply.text)))
        return any(same_leaves(given, leaves_in(answer)) for answer in question.answers)
    text = graded_text(question, reply.text)
    if question.task == "short" and any(_as_typed(text) == _as_typed(a) for a in question.answers):
        return True
    if not question.answers:
        return says_no_answer(text)
    if is_non_answer(chat_of(question), Reply(text)):
        return False
    if question.task == "choice":
        options = {option.label: option.text for option in question.choices}
        picked = chosen_labels(options, text, question.question)
        return picked <= set(question.answers) if len(picked) == 1 else picked == set(question.answers)
    if question.task == "math":
        return any(gives_result(question.question, text, answer) for answer in question.answers)
    part = answering_part(question, text)
    return any(gives(question, part, answer) for answer in accepted_answers(question)) or None


def chat_of(question: Question) -> list[Json]:
    return question.messages or chat(None, question_text(question))


def graded_text(question: Question, reply: str) -> str:
    """The text of a reply that is graded. Of a JSON object, that is its values."""
    text = answer_text(reply, question.question)
    if text.lstrip().startswith("{") and (values := leaves_in(text)):
        return "\n".join(map(str, values.values()))
    return text


def is_field_right(question: Question, pointer: str, value: Any, reply: Reply) -> bool:
    """Whether one leaf of a JSON answer or of a tool call is right.

    A field that the right object lacks is right only as null, and no field of a wrong call is right.
    """
    if not reply.calls:
        return any(same_value(value, leaves_in(answer).get(pointer)) for answer in question.answers)
    index, slash, below = pointer.removeprefix("/").partition("/")
    attempts = (paired(reply.calls, accepted_calls(answer))[int(index)] for answer in question.answers)
    call = reply.calls[int(index)]
    return any(w and same_value(value, w.leaves_for(call).get(slash + below)) for w in attempts)


def _as_typed(text: str) -> str:
    return text.strip(" .\n").casefold()
