"""Which parts of a network stay in floating point under INT8."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

STEM_CONVOLUTIONS = 2
# As the three formats spell them, in lower case.
GELU_KINDS = {"erf", "gelu"}
LAYER_NORM_KINDS = {"layernormalization", "mvn", "power", "rsqrt", "sqrt"}


class Node(NamedTuple):
    """An operation of any format's graph. Tensors go by name or number."""

    name: str
    inputs: Sequence[object]
    outputs: Sequence[object]
    kind: str


def unquantised_nodes(nodes: Iterable[Node], convolution: str) -> list[str]:
    """The names of the stem and the tail among `nodes`, which are in running order.

    The stem is the first convolutions: rounding there doubles the error in MobileNetV4's maps. A transformer is
    all stem, as a few huge activations would take up its whole range. The tail is what feeds
    no convolution, namely the prediction layers and the decoding: 256 levels are too few for a box's corners.
    """
    nodes = list(nodes)
    convolutions = [index for index, node in enumerate(nodes) if node.kind == convolution]
    stem_end = convolutions[STEM_CONVOLUTIONS - 1]
    kinds = [node.kind.lower() for node in nodes[: convolutions[-1]]]
    if GELU_KINDS.intersection(kinds):
        last = max(index for index, kind in enumerate(kinds) if kind in GELU_KINDS | LAYER_NORM_KINDS)
        stem_end = next(index for index in convolutions if index > last)
    names = [node.name for node in nodes[: stem_end + 1]]
    feeding: set[object] = set()
    for node in nodes[:stem_end:-1]:
        feeds = not feeding.isdisjoint(node.outputs)
        if feeds or node.kind == convolution:
            feeding.update(node.inputs)
        if not feeds:
            names.append(node.name)
    return names
