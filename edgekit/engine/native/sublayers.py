"""Find the sublayers of any architecture in its compute graph, and leave out the nodes that are not needed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from edgekit.engine.native import ggml
from edgekit.engine.native.context import Context
from edgekit.engine.protocol import Sublayer

_TOKENS = 8
_KEEP_SUMS = (b"ADD", b"RESHAPE", b"GET_ROWS")  # the last picks the tokens whose logits are wanted


class Skipper:
    """Turns nodes off for one evaluation."""

    def __init__(self) -> None:
        self._skipped: list[ggml.GgmlTensor] = []
        self._from_tokens: set[int] = set()

    def skip(self, node: int) -> None:
        tensor = ggml.GgmlTensor.from_address(node)
        if tensor.flags & ggml.FLAG_COMPUTE:
            tensor.flags &= ~ggml.FLAG_COMPUTE
            self._skipped.append(tensor)

    def follows_from_tokens(self, node: int) -> bool:
        """Ask for each node in order. The others, such as masks, may be shared by all layers."""
        operation, weight = ggml.op_and_weight(node)
        follows = bool(operation == b"GET_ROWS" and weight) or not self._from_tokens.isdisjoint(ggml.sources(node))
        if follows:
            self._from_tokens.add(ggml.storage(node))
        return follows

    def restore_last(self) -> None:
        self._skipped.pop().flags |= ggml.FLAG_COMPUTE

    def restore(self) -> None:
        while self._skipped:
            self.restore_last()


@contextmanager
def skipping() -> Iterator[Skipper]:
    skipper = Skipper()
    try:
        yield skipper
    finally:
        skipper.restore()  # llama.cpp uses the same graph again


@dataclass(frozen=True)
class _Node:
    name: str
    operation: bytes
    matrix: str
    input: int  # of the matrix
    shape: tuple[int, ...]
    reads: list[int]
    writes: int


class _GraphReader:
    def __init__(self, skipper: Skipper) -> None:
        self._skipper = skipper
        self.nodes: list[_Node] = []

    def wants(self, node: int) -> bool:
        tensor, (operation, weight) = ggml.GgmlTensor.from_address(node), ggml.op_and_weight(node)
        if tensor.flags & ggml.FLAG_COMPUTE and self._skipper.follows_from_tokens(node):
            name, matrix = ggml.tensor_name(node).decode(), weight if operation == b"MUL_MAT" else ""
            reads, writes = ggml.sources(node), ggml.storage(node)
            self.nodes.append(_Node(name, operation, matrix, tensor.src[1], tuple(tensor.ne), reads, writes))
        self._skipper.skip(node)
        return False

    def on_computed(self, node: int) -> None:
        pass


def list_sublayers(context: Context) -> list[Sublayer]:
    context.clear()
    with skipping() as skipper, context.hooked(reader := _GraphReader(skipper)):
        context.evaluate([0] * _TOKENS, outputs=1)
    context.clear()
    nodes, sublayers, start, first = reader.nodes, [], None, 0
    for last in _cuts(nodes):
        if groups := _groups(stretch := nodes[first : last + 1]):
            product = max(index for index, node in enumerate(stretch) if node.matrix)
            adds_last = len(groups[-1]) == 1 and all(node.operation in _KEEP_SUMS for node in stretch[product + 1 :])
            sublayers.append(Sublayer(start, nodes[last].name, groups, adds_last, nodes[last].shape[1] < _TOKENS))
            start, first = nodes[last].name, last + 1
    return [*sublayers, Sublayer(start, None, _groups(nodes[first:]), adds_last=False, needs_outputs=True)]


def _cuts(nodes: Sequence[_Node]) -> Iterator[int]:
    """The sums that hold all that later nodes need, and that can be found again by name."""
    last_read = {storage: index for index, node in enumerate(nodes) for storage in node.reads}
    names = Counter(node.name for node in nodes)
    live: set[int] = set()
    for index, node in enumerate(nodes):
        live = {storage for storage in live | {node.writes} if last_read.get(storage, 0) > index}
        is_named = names[node.name] == 1 and not node.name.startswith("node_")  # those are numbered for each graph
        if live == {node.writes} and node.operation == b"ADD" and is_named and node.shape[2:] == (1, 1):
            yield index


def _groups(nodes: Sequence[_Node]) -> tuple[tuple[str, ...], ...]:
    by_input = defaultdict(list)
    for node in nodes:
        if node.matrix:
            by_input[node.input].append(node.matrix)
    return tuple(map(tuple, by_input.values()))
