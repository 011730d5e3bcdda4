"""What a model said, as grading and votes see it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ToolCall:
    name: str | None  # None in run files that kept the arguments alone
    arguments: str  # JSON, as the model wrote it


@dataclass(frozen=True)
class Reply:
    text: str
    calls: tuple[ToolCall, ...] = ()

    def __str__(self) -> str:
        """As a person or a judge reads it."""
        return "\n".join(f"{call.name or ''}({call.arguments})" for call in self.calls) or self.text
