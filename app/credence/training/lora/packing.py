"""Many token sequences as one prefix tree, so that a prompt is computed once for all its answers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

BATCH_TOKENS = 512


@dataclass
class Pack:
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)  # the nodes of each sequence, by its index
    _nodes: dict[tuple[int, int], int] = field(default_factory=dict)

    def add(self, index: int, sequence: Sequence[int]) -> None:
        path, node = [], -1
        for position, token in enumerate(sequence):
            node = self._nodes.setdefault((node, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.positions.append(position)
            path.append(node)
        self.paths[index] = path

    def visible(self, window: int | None = None) -> np.ndarray:
        """[query, key]: a node sees its ancestors and itself."""
        seen = np.eye(len(self.tokens), dtype=bool)
        for (parent, _), node in self._nodes.items():
            if parent >= 0:
                seen[node] |= seen[parent]
        return seen & (np.subtract.outer(self.positions, self.positions) < window) if window else seen


def packs(sequences: Sequence[Sequence[int]], groups: Iterable[str]) -> Iterator[Pack]:
    """Sequences of one group go together, until a pack has `BATCH_TOKENS`."""
    members: dict[str, list[int]] = {}
    for index, group in enumerate(groups):
        members.setdefault(group, []).append(index)
    pack = Pack()
    for group in sorted(members):  # groups are digests, so this shuffles them
        for index in members[group]:
            if len(pack.tokens) >= BATCH_TOKENS:
                yield pack
                pack = Pack()
            pack.add(index, sequences[index])
    if pack.tokens:
        yield pack
