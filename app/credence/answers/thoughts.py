"""Separating a reply from the thoughts that an engine without a reasoning parser leaves in it."""

import re

_TAGS = "think|thinking|thought|thoughts|reasoning|reflection|scratchpad|analysis|seed:think"
_OPENING = re.compile(
    rf"<(?:{_TAGS})>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>|"
    r"<\|channel\|>analysis|\AHere is my thought process:",
    re.IGNORECASE,
)
_CLOSING = re.compile(
    rf"</(?:{_TAGS})>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|"
    r"<\|channel\|>final<\|message\|>|assistantfinal|^Here is my response:",
    re.IGNORECASE | re.MULTILINE,
)
_WRAPPER = re.compile(
    r"</?(?:response|output)>|<\|(?:(?:begin|end)_of_solution|(?:START|END)_RESPONSE|return|end)\|>"
)


def without_thoughts(reply: str) -> str:
    """What a reply says outside its thoughts. Thoughts that are never closed run to its end."""
    *closed, last = _CLOSING.split(reply)
    # A chat template may have opened the thoughts, so a part without an opening is all thought.
    kept = [opened[0] for part in closed if len(opened := _OPENING.split(part, maxsplit=1)) > 1]
    return _WRAPPER.sub("", "".join([*kept, _OPENING.split(last, maxsplit=1)[0]]))
