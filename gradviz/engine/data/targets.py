"""Turns text labels into classes, and classes into the form that a loss takes."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gradviz.core.cells import quote
from gradviz.core.errors import InputError
from gradviz.core.formatting import format_names
from gradviz.core.statistics import Array
from gradviz.engine.data import fitting
from gradviz.engine.data.reading import Arrays, Reading
from gradviz.engine.model.ports import Output, Target


class TargetMaker:
    """Makes one output's targets from the arrays `names`. Several are columns, side by side."""

    def __init__(self, reading: Reading, names: Sequence[str], output: Output) -> None:
        self.names, self.output = names, output
        self.name = ", ".join(names)
        self._rows = reading.row_numbers
        self.classes: list[str] = []
        self._respelled: dict[str, str] = {}
        self._spreads_labels = False
        self.notes: list[str] = []
        if text := [name for name in names if reading.arrays[name].dtype.kind in "SU"]:
            if len(names) > 1:
                raise InputError(f"The target '{text[0]}' holds text, so it must be the only target column.")
            labels = _as_text(reading.arrays[self.name])
            self.classes = sorted(map(str, reading.classes.get(self.name) or np.unique(labels)))
            if len(self.classes) > max(2, output.classes) and not reading.stream:
                labels = self._unify_spelling(labels)
            self._check_classes(labels)

    def numbers(self, arrays: Arrays) -> Array:
        if len(self.names) > 1:
            return np.stack([arrays[name] for name in self.names], axis=-1)
        if not self.classes:
            return arrays[self.name]
        labels = self._respell(_as_text(arrays[self.name]))
        if (new := labels[~np.isin(labels, self.classes)]).size:
            raise InputError(
                f"The target '{self.name}' holds the label {quote(str(new[0]))}, which the first examples "
                "lack. Give the classes as numbers, or shuffle the data."
            )
        return np.searchsorted(self.classes, labels).astype(np.int32)

    def make(self, arrays: Arrays, target: Target, ignored: int | None) -> Array:
        array, output = self.numbers(arrays), self.output
        is_classifier = bool(self.classes) or output.activation is not None
        needs_rows = target == "one_hot" or (target != "labels" and target != "unknown" and is_classifier)
        if target == "labels" and _is_one_hot(array, output):
            self._note(f"The one-hot targets '{self.name}' are fed as labels, which the loss takes.")
            array = array.argmax(axis=-1)
        elif needs_rows and fitting.looks_like_labels(array, output):
            self._note(f"The labels '{self.name}' are fed one-hot, as the loss takes them.")
            self._spreads_labels = True
            return self._fit(array, "labels", None)
        elif target == "binary" and array.dtype.kind in "iuf" and array.size and array.max() > 1:
            self._note(f"The targets '{self.name}' go above 1, but the loss is made for 0 and 1.")
        return self._fit(array, target, ignored)

    def finish(self, made: Array) -> Array:
        """Spread labels one batch at a time: a whole corpus would not fit the memory one-hot."""
        if not self._spreads_labels:
            return made
        return np.asarray(made[..., np.newaxis] == np.arange(self.output.classes), np.float32)

    def _fit(self, array: Array, target: Target, ignored: int | None) -> Array:
        if target == "labels" and self._rows is not None and array.ndim == 1:
            is_wrong = ~np.isin(array, np.arange(self.output.classes)) & (array != ignored)
            if is_wrong.any():
                index = int(is_wrong.argmax())
                raise InputError(
                    f"Row {self._rows[index]}, column {quote(self.name)} holds {array[index]:g}, "
                    f"but the loss on '{self.output.name}' needs labels: "
                    f"whole numbers from 0 to {self.output.classes - 1}. --target names the label column."
                )
        return fitting.fit_target(self.name, array, self.output, target, ignored)

    def _unify_spelling(self, labels: Array) -> Array:
        """The model has no room for 'Cat' beside 'cat', so they are one class, in its usual spelling."""
        usual: dict[str, str] = {}
        counts = Counter(labels.ravel().tolist())
        styles = Counter(map(_style, counts.elements()))
        # The spelling decides a class's number, so it follows the other classes.
        for label in sorted(
            counts, key=lambda spelling: (styles[_style(spelling)], counts[spelling]), reverse=True
        ):
            spelling = usual.setdefault(unicodedata.normalize("NFKC", label).casefold().strip(), label)
            if spelling != label:
                self._respelled[label] = spelling
        self.classes = sorted(usual.values())
        if pairs := [f"{quote(rare)} as {quote(common)}" for rare, common in self._respelled.items()]:
            self.notes.append(f"Reading the label {format_names(pairs)}.")
        return self._respell(labels)

    def _respell(self, labels: Array) -> Array:
        if not self._respelled:
            return labels
        return np.reshape([self._respelled.get(label, label) for label in labels.flat], labels.shape)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _check_classes(self, labels: Array) -> None:
        room, count = max(2, self.output.classes), len(self.classes)
        if count > room:
            rarest = ""
            if self._rows is not None:
                _, firsts, counts = np.unique(labels, return_index=True, return_counts=True)
                index = firsts[counts.argmin()]
                rarest = f" The rarest is {quote(str(labels[index]))}, in row {self._rows[index]}."
            raise InputError(
                f"The target {quote(self.name)} has {count:,} classes, "
                f"{format_names([quote(name) for name in self.classes], 8)}, "
                f"but the output '{self.output.name}' tells {room:,} apart.{rarest}"
            )
        numbered = [f"{number} = {quote(name)}" for number, name in enumerate(self.classes)]
        self.notes.append(f"The classes of {quote(self.name)} are {format_names(numbered, 12)}.")
        if count < room:
            self.notes.append(
                f"The output '{self.output.name}' tells {room:,} classes apart and the data has {count:,}, "
                "so their numbers may not be those that the model learned."
            )
        if len({name.casefold() for name in self.classes}) < count:
            self.notes.append("Some classes differ only in letter case. They are kept apart.")


def _style(label: str) -> tuple[bool, ...]:
    return label.islower(), label.isupper(), unicodedata.is_normalized("NFKC", label)


def _as_text(array: Array) -> Array:
    return np.char.decode(array, "utf-8", "backslashreplace") if array.dtype.kind == "S" else array


def _is_one_hot(array: Array, output: Output) -> bool:
    if output.classes < 2 or array.ndim != len(output.shape) + 1 or array.shape[-1] != output.classes:
        return False
    return array.dtype.kind in "biuf" and bool(
        np.isin(array, (0, 1)).all() and (array.sum(axis=-1) == 1).all()
    )
