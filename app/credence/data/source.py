"""One set of questions, and how it is asked."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from credence.adapter.scope import DEFAULT_TEMPERATURE
from credence.data.files.tables import HUB, Layout
from credence.data.store_location import is_database_url, shown_location

GENERATED = "generated:"
OUT_OF_SCOPE = "generated:out-of-scope"

Temperatures = Annotated[list[Annotated[float, Field(gt=0, le=2)]], Field(min_length=1)]


class Source(BaseModel, extra="forbid"):
    data: str  # a file, or `hf://` or `generated:` and a name
    columns: dict[str, str] = {}  # by role, where their names are not the usual ones
    encoding: str = Layout.encoding
    questions: int | None = Field(None, gt=0)
    skip: int = Field(0, ge=0)  # so that two sources can take different questions from one file
    longest_question: int | None = Field(None, gt=0)  # in characters; short questions are the easy ones
    samples: int = Field(2, ge=0, le=64)  # beside one greedy answer
    temperatures: Temperatures = [DEFAULT_TEMPERATURE]  # a question's samples all take one of these
    max_tokens: int = Field(256, gt=0)
    system: list[str] = []  # system prompts, in place of the usual styles'
    long_system: bool = False  # long system prompts that hold no answer, so that none is taken for a passage
    chatty: bool = False  # greetings and pleasantries, so that no question is taken for small talk
    explained: bool = False  # ask for worked or explained answers
    thinking_share: float | None = Field(None, ge=0, le=1)  # of its requests think; None: as the model likes
    prefixes: bool = True  # also learn from the bare question and from parts of answers
    several_answers: bool = False  # many different answers are right; such a source fits SCA alone
    votes: bool = True  # some of its questions get more samples, to fit votes on
    retrieval: int | None = Field(None, gt=0)  # add distracting passages, up to this many characters
    json_share: float = Field(0, ge=0, le=1)  # of the questions are asked for a JSON object of one field
    supplied: bool = False  # fit the score of answers that others wrote, and generate nothing
    wrong_answers: int = Field(1, ge=1)  # with `supplied`: so many beside each right one
    show_options: bool = False  # with `supplied`: the question lists its options
    claims: bool = False  # its answers are long ones, which are graded sentence by sentence
    contrast: bool = False  # its questions only show the head for sentences what a short request looks like
    replies: bool = True  # false: ask again where the file has a logged reply
    log_temperature: float | None = Field(None, ge=0, le=2)  # at which its logged replies were drawn
    labelled: bool = True  # false: the file needs no answers
    optional: bool = False  # a fit goes on without it where it is missing, or the engine refuses its requests
    credit: str = ""
    model: str | None = None  # whose answers to take from a feedback store that holds several models'
    served_after: float = 0  # in a feedback store, earlier answers are passed over

    @property
    def name(self) -> str:
        """Without its folder, which has no place in an adapter that is passed on."""
        marks = {"explained": self.explained, "retrieval": self.retrieval, "supplied": self.supplied}
        marks |= {
            "options shown": self.show_options,
            "JSON": self.json_share == 1,
            "long prompts": self.long_system,
            "prompts alone": self.contrast,
        }
        remark = ", ".join(mark for mark, holds in marks.items() if holds)
        return Path(shown_location(self.data)).name + f" ({remark})" * bool(remark)

    @property
    def use(self) -> Literal["answers", "supplied", "sca", "scope", "claims", "contrast"]:
        if self.data == OUT_OF_SCOPE:
            return "scope"
        if self.claims or self.contrast:
            return "claims" if self.claims else "contrast"
        return "supplied" if self.supplied else "sca" if self.several_answers else "answers"


def located(data: str) -> str:
    """A name from the command line, which --data-dir must leave alone."""
    return data if data.startswith((HUB, GENERATED)) or is_database_url(data) else str(Path(data).absolute())
