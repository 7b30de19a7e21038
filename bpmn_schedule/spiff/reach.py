"""What an instance may still do once it has passed an element."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from bpmn_schedule.spiff.graph import Node


def following(starts: Iterable[Node]) -> set[Node]:
    """The nodes of the same scope that a token can reach by leaving these."""
    found: set[Node] = set()
    pending = list(starts)
    while pending:
        node = pending.pop()
        for target in (*(flow.target for flow in node.outgoing), *node.boundaries):
            if target not in found:
                found.add(target)
                pending.append(target)
    return found


def on_cycles(scope: Node, *, avoiding: tuple[str, ...] = ()) -> set[Node]:
    """The nodes on a loop of flows, or between two, that passes no node of those kinds."""
    nodes = {node for node in scope.nodes.values() if node.kind not in avoiding}
    after = {node: {flow.target for flow in node.outgoing} & nodes for node in nodes}
    before: dict[Node, set[Node]] = defaultdict(set)
    for node, targets in after.items():
        for target in targets:
            before[target].add(node)
    pending = list(nodes)
    while pending:
        if (node := pending.pop()) in nodes and not (after[node] and before[node]):
            nodes.remove(node)
            for other in after[node]:
                before[other].discard(node)
            for other in before[node]:
                after[other].discard(node)
            pending += [*after[node], *before[node]]
    return nodes


class Reach:
    """Errs towards too much: a warning that rests on it is never given for a sound diagram."""

    def __init__(self, graph: Node) -> None:
        self._nodes = list(graph.walk())
        self._scopes = {inner: node for node in self._nodes for inner in node.nodes.values()}
        self._by_id = {node.id: node for node in self._nodes}

    @cached_property
    def _has_branches(self) -> bool:
        return any(
            (len(node.outgoing) > 1 and node.kind not in ("exclusive", "event_gateway"))
            or (node.kind == "boundary" and not node.interrupts)
            or any(trigger.kind == "link" for trigger in node.triggers)
            for node in self._nodes
        )

    def after(self, element: str) -> set[Node]:
        """The nodes that may be active at the same time as an element, or later."""
        node = self._by_id[element]
        scopes, inner = [], node
        while inner in self._scopes:
            scopes.append(inner := self._scopes[inner])
        found = following([node, *scopes]) | {scope for scope in scopes if scope.repetition}
        found |= {each for scope in scopes for each in scope.nodes.values() if each.kind == "event_subprocess"}
        if self._has_branches or any(scope.kind == "event_subprocess" for scope in scopes):
            return set(self._nodes)
        return {each for outer in found for each in outer.walk()}
