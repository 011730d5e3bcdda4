"""Which tokens are cached, and where: a prefix tree with one cache slot a token.

Requests that begin alike walk the same nodes, so a system prompt, the samples of one question and
the read of an answer are all computed once.
"""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass


@dataclass(eq=False, slots=True)
class Node:
    key: tuple[Hashable, int]  # (parent node, or at the root what keeps caches apart; token id)
    slot: int
    users: int = 0


class TokenTree:
    def __init__(self, capacity: int) -> None:
        self._nodes: dict[tuple[Hashable, int], Node] = {}
        self._free_slots = list(reversed(range(capacity)))
        # Paths are released leaf first, so the oldest idle node never has children.
        self._idle: OrderedDict[Node, None] = OrderedDict()

    def acquire(self, parent: Hashable, token: int) -> tuple[Node, bool] | None:
        """Hold the node for `token` after `parent`, and say whether it is new.

        The caller holds `parent`, and computes a new node's slot. None means that every slot is held.
        """
        key = (parent, token)
        node = self._nodes.get(key)
        is_new = node is None
        if node is None:
            if self._free_slots:
                slot = self._free_slots.pop()
            elif self._idle:
                evicted, _ = self._idle.popitem(last=False)
                del self._nodes[evicted.key]
                slot = evicted.slot
            else:
                return None
            node = self._nodes[key] = Node(key, slot)
        self._idle.pop(node, None)
        node.users += 1
        return node, is_new

    def release(self, path: list[Node]) -> None:
        """Let go of a whole path. Its nodes stay cached until their slots are needed."""
        for node in reversed(path):
            node.users -= 1
            if node.users == 0:
                self._idle[node] = None
