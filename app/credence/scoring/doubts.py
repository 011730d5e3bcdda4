"""Each cause for which a score is not calibrated, in the words that a client sees."""

from credence.scoring.confidence import Doubt

NO_ADAPTER = Doubt(
    "no_adapter", "This model has no adapter, so the score only ranks answers; `credence fit` makes one."
)
HOSTED = Doubt(
    "no_adapter", "This model's server gives no states; serve it with vLLM and an adapter to get a score."
)
NO_LABELS = Doubt(
    "no_labels",
    "The adapter saw no grades, so the score only ranks answers; adapt it with `credence fit --from`.",
)
NO_ANSWER = Doubt(
    "no_answer",
    "The reply declines, repeats the question or loops; ask again, in other words or of another model.",
)
TRUNCATED = Doubt(
    "truncated", "The answer was cut before the model had finished; raise `max_tokens`, or leave out `stop`."
)
STILL_THINKING = Doubt(
    "truncated", "The token limit came before the model had ended its thoughts; raise `max_tokens`."
)
STOPPED = Doubt(
    "truncated", "`stop_below` cut the answer at a segment with this score; lower it to get the rest."
)
READ_FAILED = Doubt(
    "read_failed", "The engine did not give what a score needs; try again, and see the server's log."
)


def out_of_scope(cause: str, remedy: str = "fit an adapter on such requests") -> Doubt:
    return Doubt("out_of_scope", f"{cause}; {remedy}.")


EMPTY = out_of_scope("The answer is empty", "ask again")
NOT_TEXT = out_of_scope("Only text can be scored, and the request holds more", "send its text alone")
UNLIKE = out_of_scope("The request is unlike the adapter's questions, as a poem, a draft or small talk is")
NO_CLAIM = out_of_scope("No sentence of the answer claims anything", "ask again")
OTHER_WRITER = out_of_scope(
    "How often a long answer is right depends on its writer, whom the adapter does not know",
    "adapt it on that writer's marked answers",
)
SEVERAL_SENTENCES = out_of_scope(
    "The head for supplied answers knows only those of one sentence",
    "score longer ones by their claims, which needs the tap",
)
LONG = out_of_scope("This method is for short answers, and this one is long", "use the answer's own score")
SAMPLED_OTHERWISE = out_of_scope(
    "The number of samples, or how they were drawn, differs from the adapter's fit",
    "use the default sampling settings, or fit with a --request-template",
)


def unproven(head: str) -> Doubt:
    detail = (
        f"The adapter's `{head}` head did no better than a constant on held-out data; fit on more labels."
    )
    return Doubt("unproven", detail)


def headless(head: str) -> Doubt:
    return Doubt("unproven", f"The adapter has no `{head}` head; fit one on data of that kind.")
