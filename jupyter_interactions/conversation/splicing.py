"""Joins turns into one history, where they were not all answered in that order."""

from collections.abc import Iterable
from dataclasses import replace

from ..journal.exchange import id_of
from .node import Node, tip_of


class Splicer:
    """Copies a turn under another parent, with the same words. It remembers its copies."""

    def __init__(self) -> None:
        self._copies: dict[tuple[Node, Node | None], Node] = {}

    def join(self, nodes: Iterable[Node]) -> Node | None:
        """The end of a conversation that holds just these turns. One that chose its own parent keeps it."""
        last = None
        for node in nodes:
            if node.parent is last or node.pinned or same_history(node.parent, last):
                last = node
                continue
            if (node, last) not in self._copies:
                self._copies[node, last] = _copy_under(node, last)
            last = self._copies[node, last]
        return last


def same_history(first: Node | None, second: Node | None) -> bool:
    return id_of(tip_of(first)) == id_of(tip_of(second))


def _copy_under(node: Node, parent: Node | None) -> Node:
    """The copy inherits from its new parent, so that what is private there is not sent on as public."""
    tip = tip_of(parent)
    for exchange in node.own_exchanges:
        tip = exchange.moved_to(tip)
    copy = replace(node, parent=parent, tip=tip, system=node.own_system, spliced=True)
    if parent:
        copy.private |= parent.private
        if node.own_system is None:
            copy.system = parent.system
        left_on_purpose = node.parent and node.parent.model == parent.model and node.model != parent.model
        if parent.model and node.model != "local" and not left_on_purpose:
            copy.model = parent.model
    return copy.sealed()
