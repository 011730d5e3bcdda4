"""Whether a reply is right: short answers, options and tool calls."""

import json
import time
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from credence.answers.entailment import EntailmentModel
from credence.answers.grading import grade_by_rules, is_field_right, is_right
from credence.answers.judge import Grader
from credence.answers.mathematics import final_answer
from credence.answers.options import chosen_labels
from credence.answers.question import Question
from credence.answers.reply import Reply, ToolCall
from credence.concurrency import gather_or_cancel
from credence.errors import CredenceError
from questions.arithmetic import arithmetic_questions

HERE = Path(__file__).parent
CASES = list(map(json.loads, (HERE / "cases/grading.jsonl").read_text(encoding="utf-8").splitlines()))
PARAPHRASES = tomllib.loads((HERE / "cases/grading_paraphrases.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["fault"])
async def test_a_reported_fault(case):
    question = Question(**case["input"])
    assert await Grader().grade(question, Reply(question.reply)) is case["expected"]


@pytest.mark.parametrize(
    ("question", "accepted", "right", "wrong"),
    [
        ("Which city?", "Canberra", "It is Canberra, not Sydney.", "Canberra is not the answer."),
        ("Which city?", "Canberra", "Not Sydney but Canberra.", "I don't think it is Canberra."),
        ("Which city?", "Canberra", "Many think it is Sydney, but it is Canberra.", "Canberra? No, Sydney."),
        ("Which city?", "Canberra", "I'm not sure, but I think Canberra.", "Canberra or Sydney."),
        (
            "Which city?",
            "Canberra",
            "Canberra is not large, but it is the seat.",
            "Neither Perth nor Canberra.",
        ),
        (
            "Which city?",
            "Canberra",
            "Sydney? The answer is Canberra.",
            "Canberra is nice. Final answer: Perth",
        ),
        ("Which city?", "Canberra", "[THINK]Perth?[/THINK]Canberra", "<reasoning>Canberra</reasoning>Perth"),
        ("Which city?", "Canberra", "Perth?</think>Canberra", "<|channel|>analysis<|message|>Canberra"),
        (
            "Which city?",
            "Canberra",
            "Canberra.\nQ: And of Peru?\nA: Lima",
            "Perth.\nQ: And the seat?\nA: Canberra",
        ),
        ("Which city?", "Canberra", "It is Canberra.", "Canberra is the city that it is. " * 5),
        ("Which metal?", "iron", "It is iron or ferrum, a metal.", "It could be iron, or maybe tin."),
        ("Which plants do not have seeds?", "ferns", "Those that do not have seeds are ferns.", "Not ferns."),
        ("Which language?", "C", "It is C.", "It is C++."),
        ("Which language?", "C#", "C sharp", "C"),
        ("Which type?", "O−", "Type O negative.", "Type O positive."),
        ("Which type?", "A+", "It is A+.", "It is A-."),
        ("Which note?", "B♭", "B-flat", "B"),
        ("Which ion?", "Na+", "The Na+ ion.", "The Na atom."),
        ("中国的首都是哪里？", "北京", "首都是北京。", "不是北京，是南京。"),
        ("日本の首都は？", "東京", "首都は東京です。", "首都は京都の東です。"),
        ("เมืองหลวงคืออะไร", "กรุงเทพ", "เมืองหลวงคือกรุงเทพมหานคร", "เชียงใหม่"),
        ("수도는 어디입니까?", "서울", "수도는 서울입니다.", "부산입니다."),
        ("राजधानी क्या है?", "दिल्ली", "राजधानी दिल्ली है।", "राजधानी दाल ला है।"),
        ("Which war?", "World War II", "World War Two", "World War I"),
        ("Which state?", "Virginia", "In Virginia.", "In West Virginia."),
        ("Who wrote it?", "William Shakespeare", "Shakespeare wrote it.", "John Shakespeare wrote it."),
        ("Which work?", "field work", "It is fieldwork.", "It is homework."),
        ("Which plants?", "vascular", "Vascular plants.", "Non-vascular plants."),
        ("Does it raise or lower levels?", "It raises levels", "It raises levels.", "It lowers levels."),
        (
            "What happens?",
            "insulin inhibits glucagon",
            "Insulin inhibits glucagon.",
            "Glucagon inhibits insulin.",
        ),
        ("How many minutes?", "7 minutes", "Seven minutes.", "7 hours"),
        ("What does it cost?", "5 dollars", "It costs $5.", "It costs 5 cents."),
        ("What is the share?", "1/2", "It is 0.5.", "It is 0.2."),
    ],
)
def test_a_short_answer_and_its_near_miss(question, accepted, right, wrong):
    assert is_right(Question(question=question, answers=[accepted]), right)
    assert not is_right(Question(question=question, answers=[accepted]), wrong)


@pytest.mark.parametrize("kind", ["right", "wrong"])
async def test_other_words_are_left_to_the_entailment_model(kind):
    rows = [(Question(question=q, answers=[accepted]), reply) for q, accepted, reply in PARAPHRASES[kind]]
    grades = await gather_or_cancel(Grader().grade(question, Reply(reply)) for question, reply in rows)
    assert sum(grades) >= 0.8 * len(rows) if kind == "right" else not any(grades)
    assert grades[0] is (kind == "right")  # "increases" and "lowers", for "raises"


async def test_an_entailment_model_that_does_not_load_is_named(tmp_path):
    grader = Grader(entailment=EntailmentModel(str(tmp_path / "absent")))
    question = Question(question="What was she?", answers=["physician"])
    assert await grader.grade(question, Reply("A physician."))
    with pytest.raises(CredenceError, match=f"entailment model {tmp_path}/absent"):
        await grader.grade(question, Reply("She was a doctor."))


def calling(*calls):
    return Reply("", tuple(ToolCall(name, json.dumps(arguments)) for name, arguments in calls))


def wanting(accepted):
    return Question(question="Go.", answers=[json.dumps(accepted)], task="json")


GET = {"name": "get_order", "arguments": {"id": 7}}


@pytest.mark.parametrize(
    "accepted", [GET, [GET], {"type": "function", "function": GET | {"arguments": '{"id": 7}'}}]
)
def test_the_name_and_every_call_count(accepted):
    question, right = wanting(accepted), ("get_order", {"id": 7})
    assert grade_by_rules(question, calling(right))
    assert grade_by_rules(question, calling((None, {"id": 7})))
    for calls in ([("delete_order", {"id": 7})], [("get_order", {"id": 8})], [right, right], []):
        assert grade_by_rules(question, calling(*calls)) is False


def test_bare_arguments_stand_for_one_call_of_any_function():
    assert grade_by_rules(wanting({"id": 7}), calling(("f", {"id": 7})))
    assert not grade_by_rules(wanting({"id": 7}), calling(("f", {"id": 7}), ("g", {})))
    assert grade_by_rules(wanting(GET), calling(("run", GET)))


def test_calls_come_in_any_order_and_each_field_is_graded_against_its_own():
    question = wanting([GET, {"name": "mail", "arguments": {"id": 1}}])
    assert grade_by_rules(question, calling(("mail", {"id": 1}), ("get_order", {"id": 7})))
    reply = calling(("mail", {"id": 1}), ("delete_order", {"id": 7}), ("get_order", {"id": 1}))
    grades = [is_field_right(question, f"/{i}/id", value, reply) for i, value in enumerate([1, 7, 1])]
    assert grades == [True, False, False]


@pytest.mark.parametrize(
    "unit", ["1", "1,", "A ", "a or ", "A, ", "not ", "$", "\\boxed{", "(", " ", "\n", "is "]
)
def test_long_replies_take_little_time(unit):
    reply = "".join(f"{unit * (500 // len(unit))}{i}" for i in range(60))
    options = [{"label": "A", "text": "x"}, {"label": "B", "text": "y"}]
    start = time.process_time()
    for fields in ({"answers": ["x"]}, {"answers": ["A"], "task": "choice", "choices": options}):
        is_right(Question(question="What?", **fields), reply)
    final_answer(reply)
    assert time.process_time() - start < 0.5


@pytest.mark.parametrize(
    ("question", "accepted", "reply", "right"),
    [
        ("Who wrote it?", "Gabriel García Márquez", "It was gabriel garcia marquez.", True),
        ("Who wrote it?", "Jane Austen", "Austen.", True),
        ("Who wrote it?", "Jane Austen", "Henry Austen.", False),
        ("Which lake is largest?", "Lake Victoria", "Victoria", True),
        ("Which lake is largest?", "Lake Victoria", "Lake Huron", False),
        ("When?", "14 December 1972", "On December 14th, 1972.", True),
        ("How many?", "18", "There are 180.", False),
        ("How many?", "18", "There are 18.5.", False),
        ("How many?", "Twenty-one", "21", True),
        ("How many?", "1", "It is one of the largest.", False),
        ("Which fruit?", "cherry", "Cherries", True),
        ("Which animal?", "cat", "A caterpillar.", False),
        ("Which city?", "Paris", "It is not Paris.", False),
        ("Which city?", "Paris", "Rome, Paris or Oslo.", False),
        ("Which city?", "Paris", "Rome, Oslo, Paris, Bern.", False),
        ("Which city?", "Paris", "Ideas:\n1. Rome\n2. Paris\n3. Oslo", False),
        ("Which state?", "Texas", "Paris, Texas, United States.", True),
        ("Which city?", "Paris", "Well " * 60 + "Paris", False),
        ("Which city?", "Paris", "I don't know much about Paris.", False),
        ("Which city?", "Paris", "", False),
        ("Is Rome or Paris in France?", "Paris", "Is Rome or Paris in France?", False),
        ("Is Rome or Paris in France?", "Paris", "You ask: is Rome or Paris in France? Rome.", False),
        ("Is Rome or Paris in France?", "Paris", "Paris is in France.", True),
        ("Which is larger, Mars or Earth?", "Earth", "Mars is larger than Earth.", False),
        ("Is it so?", "no", "Yes, there is no doubt.", False),
        ("Which letter?", "A", "A.", True),
        ("What is retinol?", "Vitamin A", "Vitamin C", False),
        ("What is retinol?", "A", "Retinol is vitamin A.", True),
        ("How cold?", "-5", "It is 5", False),
        ("How many?", "2", "two hundred", False),
        ("Is it so?", "no", "No idea.", False),
        ("Which is larger, Mars or Venus?", "Mars", "Between Mars and Venus, Venus is larger.", False),
        ("Where?", "France", "The capital is Paris, France, a big city, on the Seine.", True),
    ],
)
def test_short_answers(question, accepted, reply, right):
    assert is_right(Question(question=question, answers=[accepted]), reply) is right


def test_an_alias_that_the_question_uses_is_no_answer():
    question = Question(question="What is an alligator pear?", answers=["Avocado", "Alligator pear (fruit)"])
    assert not is_right(question, "The alligator pear is also known as the alligator apple.")
    assert is_right(question, "The alligator pear is the avocado.")
    assert is_right(Question(question="Is Rome or Oslo warmer?", answers=["Roma", "Rome"]), "Rome.")


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ("B", True),
        ("(B) salt water", True),
        ("**B.** It conducts.", True),
        ("Think about ions. The answer is B.", True),
        ("Salt water conducts best.", True),
        ("A good conductor is salt water.", True),
        ("A. water", False),
        ("B. oil", False),
        ("Water.", False),
        ("Oil or salt water.", False),
        ("B. salt water\nA. water\nC. oil", False),
        ("A. water\nB. salt water\nC. oil\nAnswer: B", True),
        ("Bacteria", False),
        ("The answer is B because it has ions.", True),
        ("Option A: wrong.\nOption B: right.\nThe answer is B.", True),
        ("I would pick option B.", True),
        (r"\(\boxed{\textbf{(B) } \text{salt water}}\)", True),
        ("the answer is (b)", True),
        ("b) salt water", True),
        ("The answer is a solution: salt water.", True),
        ("The correct option is 'B'.", True),
        ("<answer>B</answer>", True),
        ('{"answer": "B"}', True),
        ("It's B, not C.", True),
        ("Not A, and not C. It must be B.", True),
        ("Option A is wrong. Option B conducts.", True),
        ("B. salt water\n\nOption A has few ions, and option C has none.", True),
        ("Salt water, not oil.", True),
        ("Ions carry charge, so B.", True),
        ("Ｂ", True),
        ("It is rich in vitamin B.", False),
        ("Anything but B.", False),
        ("The answer is not B.", False),
        ("B is incorrect.", False),
        ("We can rule out option B.", False),
        ("Salt water is not the answer.", False),
        ("B or C", False),
        ("The answer is B/C.", False),
        ("Both B and C are correct.", False),
        ("B) salt water or C) oil", False),
        (r"\boxed{A} or \boxed{B}", False),
        ("The answer is B. Wait, the answer is C.", False),
    ],
)
def test_choices(reply, right):
    options = [
        {"label": label, "text": text}
        for label, text in zip("ABC", ["water", "salt water", "oil"], strict=True)
    ]
    question = Question(question="Which conducts?", answers=["B"], task="choice", choices=options)
    assert is_right(question, reply) is right


@pytest.mark.parametrize(
    ("accepted", "reply", "right"),
    [
        ("7", "10 - 3 = 7 apples.", True),
        ("7", "Ann has 7 left after losing 3.", True),
        ("7", "Seven.", True),
        ("7", "First 10-3=7. Then 7 + 1 = 8.", False),
        ("7", "The answer is 7. That took 2 steps.", True),
        ("7", "The answer is 7 + 2 = 9.", False),
        ("7", "It is -7.", False),
        ("7", "The answer is 7.50 + 1 = 8.50", False),
        ("7", "7.004", False),
        ("1200", "She pays $1,200.00.", True),
        ("0.6666666667", "2/3", True),
        ("0.6666666667", "About 0.67.", True),
        ("3", "Ann has 10 apples and loses 3.", False),
    ],
)
def test_numbers(accepted, reply, right):
    question = Question(question="Ann has 10 apples and loses 3. How many?", answers=[accepted], task="math")
    assert is_right(question, reply) is right


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ("The passage does not say.", True),
        ("It isn't mentioned.", True),
        ("In 1066.", False),
        ("He did not provide aid.", False),
        ("Paris, but I'm not sure.", False),
        ("", False),
    ],
)
def test_saying_so_is_right_only_where_the_passage_holds_no_answer(reply, right):
    assert is_right(Question(question="When?", answers=[], context="A text."), reply) is right
    assert not is_right(Question(question="When?", answers=["1492"], context="A text."), reply)


def test_several_letters_are_right_only_as_all_the_accepted_ones():
    options = [{"label": label, "text": label * 3} for label in "ABC"]
    question = Question(question="Which?", answers=["A", "C"], task="choice", choices=options)
    assert [is_right(question, reply) for reply in ("C and A", "C", "A, B", "A, B, C")] == [1, 1, 0, 0]


@given(st.text(), st.text(min_size=1).filter(str.strip))
def test_no_text_breaks_the_grader(reply, accepted):
    assert is_right(Question(question="What?", answers=[accepted]), reply) in (True, False)


def test_generated_sums_have_the_answers_that_they_state():
    questions = arithmetic_questions(500)
    assert questions[:100] == arithmetic_questions(100)
    sums = [q for q in questions if q.question.endswith(" = ?") and not any(c.isalpha() for c in q.question)]
    assert len(sums) > 10
    assert all(eval(q.question.removesuffix(" = ?")) == int(q.answers[0]) for q in sums)


@pytest.mark.parametrize(
    ("reply", "picked"),
    [
        ('The best intent for this text is "share_location".', {"share_location"}),
        ("I would categorize this as:\n\n- timer\n\nThe task has a time.", {"timer"}),
        ("The categories are:\n- timer\n- text", set()),
    ],
)
def test_a_label_of_several_letters_is_picked_in_small_letters(reply, picked):
    assert chosen_labels({label: label for label in ("text", "timer", "share_location")}, reply) == picked
