"""Which part of a network stays in floating point under INT8."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Node(NamedTuple):
    """An operation of any format's graph. Tensors go by name or number."""

    name: str
    inputs: Sequence[object]
    outputs: Sequence[object]
    kind: str


def float_tail(nodes: Iterable[Node], convolution: str) -> list[str]:
    """Of `nodes` in running order, those that feed no `convolution`: the prediction layers and the box decoding.

    They are cheap, and 256 levels are too few for a box's corners or for ranking scores.
    """
    feeding: set[object] = set()
    tail = []
    for node in reversed(list(nodes)):
        feeds = not feeding.isdisjoint(node.outputs)
        if feeds or node.kind == convolution:
            feeding.update(node.inputs)
        if not feeds:
            tail.append(node.name)
    return tail
