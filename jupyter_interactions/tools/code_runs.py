"""The `run_python` calls that have run in this kernel. Each runs once, as a cell does."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..steps import Json
from .fingerprints import variable_fingerprint

Fingerprints = dict[str, str | None]


def fingerprints_of(names: set[str], namespace: Mapping[str, Any]) -> Fingerprints:
    return {name: variable_fingerprint(name, namespace) for name in sorted(names)}


def names_taken(code: str) -> set[str]:
    """The names that the code reads before it assigns them."""
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError):
        return set()
    taken: set[str] = set()
    made: set[str] = set()
    for statement in statements:
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        assigned = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
        if isinstance(statement, ast.AugAssign):
            read |= assigned
        elif not isinstance(statement, ast.Assign | ast.AnnAssign):  # such as a loop and its variable
            read -= assigned
        taken |= read - made
        made |= assigned
    return taken


@dataclass
class CodeRun:
    """What one piece of code did to the variables that it names."""

    before: Fingerprints
    """The variables that the code names, as it found them."""
    assigned: set[str]
    """Those of them that it assigns to, in whole or in part."""
    after: Fingerprints | None = None
    """None if it was interrupted."""
    charts: list[Json] = field(default_factory=list)

    @classmethod
    def begin(cls, code: str, namespace: Mapping[str, Any]) -> "CodeRun":
        named, assigned = set(), set()
        try:
            nodes = list(ast.walk(ast.parse(code)))
        except (SyntaxError, ValueError):
            nodes = []
        for node in nodes:
            if isinstance(node, ast.Name):
                named.add(node.id)
            if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                while isinstance(node, ast.Attribute | ast.Subscript):
                    node = node.value
                if isinstance(node, ast.Name):
                    assigned.add(node.id)
        return cls(fingerprints_of(named, namespace), assigned)

    def is_safe_to_repeat(self, now: Fingerprints) -> bool:
        """Whether every variable that it overwrote is back as it found it, so that nothing is applied twice."""
        assert self.after is not None
        for name, before in self.before.items():
            changed = before != self.after[name]
            overwrote = before is not None and (changed or name in self.assigned)
            if overwrote and not (changed and now[name] == before):
                return False
        return True
