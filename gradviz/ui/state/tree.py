"""Rows arranged by scope, or as one list."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gradviz.core.statistics import Array
from gradviz.ui.state.catalog import Catalog
from gradviz.ui.state.sorting import Sorting

# A view visits every child of an open branch, so a longer list is cut into runs.
MOST_CHILDREN = 200
_MOST_LISTED = 1000
_RUN_LENGTH = 100


class Branch:
    """A stream, a scope, a run of siblings or one variable. Its children are worked out when asked for."""

    def __init__(
        self, catalog: Catalog, label: str, members: list[int], parent: Branch | None = None, offset: int = 0
    ) -> None:
        self.catalog = catalog
        self.label = label
        self.members = members
        self.parent = parent
        self.offset = offset  # Where, in a member's name, the children's labels start.
        self.place = 0  # Among its siblings.
        self.is_variable = False
        self.label_offset: int | None = None  # Where the label stands in a member's name, if it does.
        self.sorting: Sorting | None = parent.sorting if parent else None
        self.is_flat: bool = parent.is_flat if parent else False
        self.path: tuple[str, ...] = (*parent.path, label) if parent else ()

    @cached_property
    def rows(self) -> Array:
        return np.array(self.members, np.int64)

    @cached_property
    def children(self) -> list[Branch]:
        if self.is_variable:
            return []
        is_root = self.parent is None
        if self.is_flat:
            children = self._listed()
        elif is_root and self.catalog.headings:
            children = self._streams()
        else:
            children = (
                self._tensors_apart() if is_root and self.catalog.tensors else self._scopes(self.members)
            )
        for place, child in enumerate(children):
            child.place = place
        return children

    def cover(self, rows: set[int]) -> list[Branch]:
        """Return the fewest branches that hold exactly those of the rows that are in the tree."""
        if self.parent and rows.issuperset(self.members) and (self.is_variable or len(self.members) > 1):
            return [self]
        touched = (child for child in self.children if not rows.isdisjoint(child.members))
        return [branch for child in touched for branch in child.cover(rows)]

    def _listed(self) -> list[Branch]:
        catalog, rows = self.catalog, self.members
        if self.sorting and rows and self.parent is None:
            order = self.sorting.order([catalog.names[row] for row in rows], [[row] for row in rows])
            rows = [rows[at] for at in order]
        if len(rows) > _MOST_LISTED:
            runs = ((start, rows[start : start + _RUN_LENGTH]) for start in range(0, len(rows), _RUN_LENGTH))
            return [
                Branch(catalog, f"{start + 1:,} to {start + len(run):,}", run, self) for start, run in runs
            ]
        children = [Branch(catalog, catalog.label(row), [row], self) for row in rows]
        for child in children:
            child.is_variable, child.label_offset = True, 0
        return children

    def _streams(self) -> list[Branch]:
        groups: dict[int, list[int]] = {}
        for row in self.members:
            groups.setdefault(self.catalog.keys[row][0], []).append(row)
        headings = self.catalog.headings
        children = [
            Branch(self.catalog, headings.get(stream, "In no stream"), rows, self)
            for stream, rows in groups.items()
        ]
        for child in children:
            child.label_offset = -len(child.label) - 1  # As in `model/name`.
        return children

    def _tensors_apart(self) -> list[Branch]:
        tensors = [row for row in self.members if row in self.catalog.tensors]
        apart = [Branch(self.catalog, "Tensors", tensors, self)] if tensors else []
        return apart + self._scopes([row for row in self.members if row not in self.catalog.tensors])

    def _scopes(self, members: list[int]) -> list[Branch]:
        groups: dict[str, list[int]] = {}
        names, offset = self.catalog.names, self.offset
        for row in members:
            name = names[row]
            groups.setdefault(name[offset : name.find("/", offset) + 1 or None], []).append(row)
        parts = list(groups)
        if self.sorting and parts:
            parts = [parts[at] for at in self.sorting.order(parts, list(groups.values()))]
        if len(parts) <= MOST_CHILDREN:
            return [self._named(part, groups[part]) for part in parts]
        runs = [parts[start : start + _RUN_LENGTH] for start in range(0, len(parts), _RUN_LENGTH)]
        return [
            Branch(
                self.catalog,
                f"{run[0].rstrip('/')} … {run[-1].rstrip('/')}",
                [row for part in run for row in groups[part]],
                self,
                offset,
            )
            for run in runs
        ]

    def _named(self, part: str, rows: list[int]) -> Branch:
        child = Branch(self.catalog, part.removesuffix("/"), rows, self, self.offset + len(part))
        child.is_variable = not part.endswith("/")
        child.label_offset = self.offset
        return child
