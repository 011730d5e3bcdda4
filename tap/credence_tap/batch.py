"""Where the tapped requests lie in one step's batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from credence_tap.messages import Order


class Layout(NamedTuple):
    """A batch as the runner packed it. Request i has the rows from entry i of a list up to entry i + 1.

    A request's logits come from its last tokens: one row, and one more for each draft token.
    """

    request_ids: Sequence[str]
    token_starts: Sequence[int]
    logit_starts: Sequence[int]


class Member(NamedTuple):
    """A tapped request's share of its group's token rows and of the selection's logit rows."""

    request_id: str
    rows: slice
    logits: slice


@dataclass
class Group:
    """The requests that want the same projection or raw layer."""

    token_rows: list[int] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)


@dataclass
class Selection:
    """The rows of a batch that the tap needs."""

    groups: dict[str, Group] = field(default_factory=dict)
    logit_rows: list[int] = field(default_factory=list)
    # For each logit row, where its token stands in the sampler's [request, draft] table.
    sampled_at: list[tuple[int, int]] = field(default_factory=list)


def select(layout: Layout, orders: Mapping[str, Order]) -> Selection:
    selection = Selection()
    for i, request_id in enumerate(layout.request_ids):
        if (order := orders.get(request_id)) is None:
            continue
        if (group := selection.groups.get(order.source)) is None:
            group = selection.groups[order.source] = Group()
        logits = range(layout.logit_starts[i], layout.logit_starts[i + 1])
        end = layout.token_starts[i + 1]
        tokens = range(end - len(logits) if order.prompt_from is None else layout.token_starts[i], end)
        group.members.append(
            Member(request_id, _append(group.token_rows, tokens), _append(selection.logit_rows, logits))
        )
        selection.sampled_at += [(i, draft) for draft in range(len(logits))]
    return selection


def _append(rows: list[int], more: range) -> slice:
    rows += more
    return slice(len(rows) - len(more), len(rows))
