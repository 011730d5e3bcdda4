"""A request's tools, checked, and what it lets the model do with them."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError, field_validator

from credence.engines.base import Json
from credence.errors import RequestError
from credence.memo import once_a_request

MAX_TOOLS = 128  # as at OpenAI


class Function(BaseModel):
    model_config = ConfigDict(strict=True)

    # Templates put a name between quotes as it is. OpenAI allows less, but dots are in wide use.
    name: Annotated[str, Field(max_length=256, pattern=r'^[^"\\<\x00-\x1f\x7f]+$')]
    description: str | None = None
    parameters: SkipValidation[Json | None] = None
    strict: bool | None = None

    @field_validator("parameters")
    @classmethod
    def _describe_an_object(cls, schema: Any) -> Any:
        if schema is not None and not isinstance(schema, dict):
            raise ValueError("it must be a JSON schema")
        return schema

    def for_template(self) -> Json:
        """With vLLM's keys in vLLM's order, so that both engines write the same prompt."""
        given = {name: value for name, value in self if name != "strict" or value is not None}
        return {"type": "function", "function": given}


class _Tool(BaseModel):
    type: Literal["function"] = "function"
    function: Function


class _Tools(BaseModel):
    tools: Annotated[list[_Tool], Field(fail_fast=True)]


@once_a_request
def functions_of(tools: list[Any]) -> list[Function]:
    if not isinstance(tools, list) or len(tools) > MAX_TOOLS:
        raise RequestError(f"`tools` must be a list of at most {MAX_TOOLS} functions.", param="tools")
    try:
        functions = [tool.function for tool in _Tools(tools=tools).tools]
    except ValidationError as error:
        raise RequestError.from_validation(error) from None
    if len({function.name for function in functions}) < len(functions):
        raise RequestError("Two functions in `tools` have the same name.", param="tools")
    return functions


@dataclass(frozen=True)
class ToolUse:
    mode: Literal["none", "auto", "required", "named"]
    functions: list[Function]  # those that may be called
    parallel: bool

    @property
    def is_forced(self) -> bool:
        return self.mode in ("required", "named")


def tool_use(tools: list[Any], choice: Any, parallel: bool) -> ToolUse | None:
    """None for a request without tools."""
    functions = functions_of(tools)
    match choice:
        case "none" | "auto":
            return ToolUse(choice, functions, parallel) if functions else None
        case "required":
            if functions:
                return ToolUse(choice, functions, parallel)
            problem = "needs `tools`"
        case {"type": "function", "function": {"name": str(name)}}:
            if named := [function for function in functions if function.name == name]:
                return ToolUse("named", named, parallel=False)
            problem = "names a function that is not in `tools`"
        case _:
            problem = 'must be "none", "auto", "required" or {"type": "function", "function": {"name": ...}}'
    raise RequestError(f"`tool_choice` {problem}.", param="tool_choice")
