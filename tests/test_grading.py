import pytest
from hypothesis import given
from hypothesis import strategies as st

from credence.answers.extraction import final_number
from credence.answers.grading import is_right
from credence.answers.question import Question
from credence.data.generated.arithmetic import arithmetic_questions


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


@given(
    st.integers(-(10**9), 10**9),
    st.sampled_from(["{}", "So it is {:,}.", "2 + 2 = 4\n#### {}", r"\boxed{{{}}}"]),
)
def test_a_written_number_is_read_back(value, form):
    assert final_number(form.format(value)) == value


@given(st.text(), st.text(min_size=1).filter(str.strip))
def test_no_text_breaks_the_grader(reply, accepted):
    assert is_right(Question(question="What?", answers=[accepted]), reply) in (True, False)


def test_generated_sums_have_the_answers_that_they_state():
    questions = arithmetic_questions(500)
    assert questions[:100] == arithmetic_questions(100)
    sums = [q for q in questions if q.question.endswith(" = ?") and not any(c.isalpha() for c in q.question)]
    assert len(sums) > 10
    assert all(eval(q.question.removesuffix(" = ?")) == int(q.answers[0]) for q in sums)
