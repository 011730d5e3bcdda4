"""Taking a model's thoughts out of its content, as a reasoning parser of vLLM's does."""

from credence.engines.deltas import Delta

OPENING, CLOSING = "<think>", "</think>"


class ThoughtSplitter:
    """Fed one choice's deltas, it changes them. Only a tag that opens the reply begins a thought."""

    def __init__(self, is_open: bool = False) -> None:
        """`is_open`: the prompt ends with the opening tag."""
        self._state = "thinking" if is_open else "undecided"
        self._held = ""

    def feed(self, delta: Delta) -> None:
        if delta.reasoning:  # the engine has a parser of its own
            self._state = "answering"
        if self._state == "answering":
            return
        text, self._held = self._held + (delta.content or ""), ""
        is_last = delta.finish_reason is not None
        if self._state == "undecided":
            if text.lstrip().startswith(OPENING):
                self._state, text = "thinking", text.lstrip().removeprefix(OPENING)
            elif OPENING.startswith(text.lstrip()) and not (is_last or delta.tool_calls):
                self._held, text = text, ""
            else:
                self._state = "answering"
        if self._state == "thinking":
            thought, closing, text = text.partition(CLOSING)
            if closing:
                self._state = "closed"
            elif (
                not is_last and "<" in thought and CLOSING.startswith(ending := thought[thought.rfind("<") :])
            ):
                thought, self._held = thought.removesuffix(ending), ending
            delta.reasoning = thought or None
        if self._state == "closed" and (text := text.lstrip()):
            self._state = "answering"
        delta.content = text or (None if delta.content is None or delta.reasoning else "")
