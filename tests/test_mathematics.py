"""Reading and comparing numbers, units and formulas."""

import asyncio
import subprocess
import sys
import time
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from credence.answers.grading import is_right
from credence.answers.judge import Grader
from credence.answers.mathematics import final_answer
from credence.answers.numbers import parse_number
from credence.answers.question import Question
from credence.answers.reply import Reply
from credence.answers.symbolic import formula_value


def problem(accepted, question="What is the result?"):
    return Question(question=question, answers=[accepted], task="math")


@pytest.mark.parametrize(
    ("accepted", "right", "wrong"),
    [
        ("1234567", r"\boxed{1{,}234{,}567}", r"\boxed{1{,}234}"),
        ("35000", "It is 35 000.", "It is 35."),
        ("12500", r"$\boxed{\$12{,}500.00}$", r"\boxed{\$12.50}"),
        ("48", "The area is 48 m^2.", "The area is 2 m^2."),
        ("48", "It covers 48 m².", "It covers 48²."),
        ("9.8", r"\( 9.8 \, \mathrm{m/s^2} \)", "2"),
        ("20", "The area is 20 units^2.", "The area is 2 units."),
        ("90", r"\boxed{90^\circ}", r"\boxed{9^\circ}"),
        ("-5", "It is minus five.", "It is 10 minus 5."),
        ("-5", "She has -$5.", "She has $5."),
        ("-0.5", r"\boxed{-\dfrac12}", r"\boxed{\dfrac12}"),
        ("2.75", r"\boxed{2\frac{3}{4}}", r"\boxed{\frac{3}{4}}"),
        ("-2.75", "-2 3/4", "-2"),
        ("0.75", "¾", "3⁄5"),
        ("0.75", "three quarters", "three"),
        ("2.5", "two and a half hours", "two hours"),
        ("1250", "one thousand two hundred and fifty", "two hundred fifty"),
        ("2500000", "About 2.5 million.", "About 2.5 billion."),
        ("0.00032", "3.2e-4", "3.2e-5"),
        ("0.00032", "It is 3.2 × 10⁻⁴.", "It is 3.2 x 10^4."),
        ("4.2E+01", "42", "4.2"),
        ("0.25", "25%", "0.25%"),
        ("25%", "The share is 0.25.", "The share is 2.5."),
        ("25", r"\boxed{25\%}", "2500"),
        ("1/3", "About 33.3%.", "About 30%."),
        ("0.121", "0.12", "0.124"),
        ("123456789012345678", "123456789012345678", "123456789012345679"),
        ("1024", r"\boxed{2^{10}}", r"\boxed{2^{11}}"),
        ("120", r"\boxed{5!}", r"\boxed{4!}"),
        ("10.39", r"It is $6\sqrt{3}$.", "It is 6√2."),
        ("3", r"\boxed{\sqrt{9}}", r"The answer is 3π."),
        (r"\frac{\sqrt{2}}{2}", r"\boxed{\frac{1}{\sqrt{2}}}", r"\boxed{\sqrt{2}}"),
        ("x^2+2x+1", r"\boxed{(x+1)^2}", r"\boxed{(x-1)^2}"),
        ("2x", "The derivative is 2x.", "The derivative is 2."),
        ("(1, 2)", r"\boxed{(1,2)}", r"\boxed{(2,1)}"),
        ("2, 3", "x = 3 or x = 2", "x = 3"),
        ("3", r"\boxed{x = 3}", r"\boxed{2} or \boxed{3}"),
        ("15", "It is 15, not 16.", "It is not 15."),
        ("15", "It is 15 rather than 16.", "Either 14 or 15."),
        ("15", "The answer is not 16, but 15.", "It is between 14 and 15."),
        ("15", "**Answer:** 15 (that is 5 * 3 = 15)", "About 14-15."),
        ("0.5", "The answer is 1/2 or 50%.", "The answer is 1/2 or 5%."),
        ("15", "1. Add 7 and 8.\n2. So we get 15.\n\nCheck: 15 - 8 = 7.", "First **15**. Then 15 + 1 = 16."),
        ("15", "It is 15.\n\nQ: What is 2 + 2?\nA: 4", "It is 4.\n\nQ: What is 7 + 8?\nA: 15"),
        ("1945", "It ended in 1945, after 6 years.", "It ended in 1944, before 1945."),
        ("7 minutes", "420 seconds", "7 hours"),
        ("$5", "500 cents", "5 cents"),
        ("2.5 hours", "2 hours and 30 minutes", "2 hours"),
        ("12 m^2", "12 square metres", "12 m"),
    ],
)
def test_a_result_and_its_near_miss(accepted, right, wrong):
    assert is_right(problem(accepted), right)
    assert not is_right(problem(accepted), wrong)


@pytest.mark.parametrize(
    ("question", "accepted", "right", "wrong"),
    [
        ("How many minutes does it take?", "7", "It takes 7 minutes.", "It takes 7 hours."),
        ("How many hours does it take?", "2", "120 minutes", "2 minutes"),
        ("How many cents are left?", "50", "$0.50", "$50"),
        ("How many miles a day does he run?", "5", "5 miles per day", "5 km per day"),
        ("How many weeks pass in 21 days?", "3", "3", "21"),
        ("How many pages does he read in minutes?", "3", "3 pages", "4 pages"),
        ("What percent is left?", "0.5", "0.5%", "5%"),
        ("When did the war end?", "1945", "In 1945. The war lasted 6 years.", "In 1918."),
        ("How many eggs are left?", "9", "There are 9 eggs in 2 boxes.", "There are 2 eggs in 9 boxes."),
    ],
)
def test_the_question_says_what_is_counted(question, accepted, right, wrong):
    assert is_right(problem(accepted, question), right)
    assert not is_right(problem(accepted, question), wrong)


@settings(max_examples=60)
@given(
    st.integers(-(10**15), 10**15),
    st.sampled_from(["", ",", "{,}", r"\,", r",\!", "\u202f"]),
    st.sampled_from("-−"),
    st.sampled_from(["{}", "So it is {} m^2.", "2 + 2 = 4\n#### {}", r"\boxed{{{}}}", "Answer: **${}$**"]),
)
def test_a_written_number_is_read_back(value, separator, minus, form):
    written = f"{value:,}".replace(",", separator).replace("-", minus)
    assert [term.value for term in final_answer(form.format(written))] == [value]
    assert parse_number(written) == value


@settings(max_examples=40)
@given(st.integers(1, 99), st.integers(1, 99), st.sampled_from(["{}/{}", r"\tfrac{{ {} }}{{{}}}"]))
def test_a_fraction_is_exact(over, under, form):
    assert [term.value for term in final_answer(form.format(over, under))] == [Fraction(over, under)]


@given(st.lists(st.sampled_from([*"0123 .,-+*/^=(){}[]$%\\\nxe½²", r"\frac", r"\boxed{", " or ", " m"])))
def test_no_text_breaks_the_reader(pieces):
    text = "".join(pieces)
    assert all(term.written or term.value for term in final_answer(text, text))
    parse_number(text)


def test_a_reply_is_never_run(tmp_path):
    code = f"__import__('pathlib').Path('{tmp_path}/ran').touch()"
    for reply in (code, rf"\boxed{{{code}}}", rf"\boxed{{\text{{{code}}}}}", f"The answer is 1+{code}"):
        assert not is_right(problem("7"), reply)
    assert not list(tmp_path.iterdir())


async def test_an_endless_formula_is_wrong_and_holds_nobody_up():
    grading = asyncio.create_task(Grader().grade(problem("7"), Reply(r"\boxed{9^{9^{9^{9}}}}")))
    longest = 0
    while not grading.done():
        start = time.process_time()
        await asyncio.sleep(0.01)
        longest = max(longest, time.process_time() - start)
    assert not grading.result()
    assert longest < 0.1
    assert formula_value(r"\sqrt{49}") == 7


def test_plain_answers_load_no_heavy_library():
    code = (
        "import sys, credence.answers.judge, credence.answers.equivalence;"
        "sys.exit(bool({'torch', 'sympy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
