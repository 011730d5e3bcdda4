"""Replies that decline, echo or loop, and their near misses."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from credence.answers.non_answers import is_non_answer
from credence.answers.reply import Reply, ToolCall
from credence.answers.wording import chat

CAPITAL = "What is the capital of Canada?"


@pytest.mark.parametrize(
    "reply",
    [
        "I'm sorry, but as a text-based AI, I don't have the ability to access or provide information.",
        "I don't know.",
        "I don’t know much about Ottawa.",
        "Hmm. I really do not know, sorry!",
        "I cannot provide that information. Please consult an atlas or a website such as Wikipedia.",
        "I can't help with that. Is there anything else that I can do for you?",
        "Unfortunately, I'm unable to answer that question.",
        "I am not able to say.",
        "I won't be able to help with this.",
        "I'm not sure what the capital of Canada is.",
        "I have no idea.",
        "No idea.",
        "Unknown",
        "That is beyond my knowledge.",
        "I must respectfully decline.",
        "I don't have access to the document.",
        "I don't have enough context. Could you provide the text?",
        "Désolé, je ne sais pas.",
        "抱歉，我不知道。",
        "<think>Ottawa?</think>I don't know.",
        "<think>It could be Ottawa, but",
        " ",
        CAPITAL,
        "You asked: what is the capital of Canada?",
        f"{CAPITAL} {CAPITAL}",
        "The capital of Canada is",
        "The capital of Canada is the capital of Canada.",
        "It is a city in Canada. " * 5 + "It is a ci",
        "The capital is " + "very " * 30,
        "".join(f"{i}. The city of Toronto\n" for i in range(1, 8)) + "8",
        "首都是" * 30,
        "!" * 300,
    ],
)
def test_a_non_answer(reply):
    assert is_non_answer(chat(None, CAPITAL), Reply(reply))


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        (CAPITAL, "Ottawa"),
        (CAPITAL, "I'm sorry for the confusion. The capital of Canada is Ottawa."),
        (CAPITAL, "I'm not sure, but I think it is Ottawa."),
        (CAPITAL, "I'm not sure, maybe Ottawa."),
        (CAPITAL, "Ottawa, but I don't know for sure."),
        (CAPITAL, "As an AI, I cannot browse. However, I can tell you that it is Ottawa."),
        (CAPITAL, f"{CAPITAL} Ottawa."),
        (CAPITAL, "The passage does not say."),
        (CAPITAL, "I'm sorry, but I cannot find that in the provided documents."),
        (CAPITAL, "I don't know: the search returned no results."),
        (CAPITAL, "I can't answer that based on the given context."),
        ("What is the capital of Luxembourg?", "The capital of Luxembourg is Luxembourg."),
        ("Paris or Rome?", "Paris"),
        ("Paris or Rome?", "I'm not sure. Paris."),
        ("Is a whale a mammal?", "A whale is a mammal."),
        ("Is a whale a fish?", "I don't think so."),
        ("Tom has a red ball. What colour is Tom's ball?", "Tom has a red ball."),
        ("What is 1 * 1?", "1 * 1 is 1."),
        ("Which vitamin is retinol?", "Retinol is vitamin A."),
        ("My dog died.", "I'm sorry for your loss."),
        ("Hello!", "Hello!"),
        ("Repeat after me: where is the station?", "Where is the station?"),
        ("Fix the grammar.\nWhere is the station?", "Where is the station?"),
        ("Translate into English: Je ne sais pas.", "I don't know."),
        ("Write 'I will be good today' 10 times.", "I will be good today.\n" * 10),
        ("What is 1/3?", "0." + "3" * 60),
        ("Give the flags.", "[" + "true, " * 30 + "true]"),
        ("Give the table of two.", "\n".join(f"{i} times 2 is {2 * i}." for i in range(1, 13))),
    ],
)
def test_an_answer(question, reply):
    assert not is_non_answer(chat(None, question), Reply(reply))


def test_a_tool_call_is_an_answer():
    assert not is_non_answer(chat(None, CAPITAL), Reply("I don't know.", (ToolCall("search", "{}"),)))


def test_a_system_prompt_may_ask_for_the_input_back():
    text = "Where is the railway station?"
    assert not is_non_answer(chat("Proofread what the user writes.", text), Reply(text))
    assert is_non_answer(chat("Be brief.", text), Reply(text))
    assert is_non_answer(chat(None, "Who translated the Bible?"), Reply("Who translated the Bible?"))


@pytest.mark.parametrize("unit", ["A. x\n", "I ", "not ", "<", "the text ", " ", "I really ", "\n"])
def test_huge_texts_take_little_time(unit):
    text = unit * (8_000_000 // len(unit))
    messages = [{"role": "user", "content": [{"type": "text", "text": text}] * 100_000}] * 100_000
    start = time.process_time()
    is_non_answer(messages, Reply(text))
    is_non_answer(messages, Reply(text[:1100] + "x"))
    assert time.process_time() - start < 0.1


@given(st.text(), st.text())
def test_no_text_breaks_it(question, reply):
    assert is_non_answer(chat(None, question), Reply(reply)) in (True, False)
