"""Names a loss's summands as the user does, and joins those that belong together."""

from __future__ import annotations

from collections import Counter

from gradviz.core.locations import Location
from gradviz.core.variables import unique_name
from gradviz.engine.capture.captured_step import as_location
from gradviz.engine.examine.layers import Layers, TracedLayer
from gradviz.engine.examine.step_trace import StepTrace
from gradviz.engine.examine.terms import LossTerm, Summand
from gradviz.engine.model.sum_syntax import assigned_name, operand_names

MOST_TERMS = 12


def named_terms(trace: StepTrace, layers: Layers, summands: list[Summand]) -> list[LossTerm]:
    operands = _operand_names(summands)
    terms: dict[tuple[str, Location | None], LossTerm] = {}
    penalties = [summand for summand in summands if summand.is_a_penalty]
    for summand in summands:
        name, location = _name(trace, layers, summand, operands.get(id(summand)), len(summands) == 1)
        key = name, location
        if not name:  # Weights alone: 50 weight decays are one term.
            held = trace.names_in(summand.top.state)
            alike = len({penalty.top.state for penalty in penalties}) > 1
            name, key = "regularisers" if alike or not held else f"regulariser of {held[0]}", ("", None)
        terms.setdefault(key, LossTerm(name, location)).summands.append(summand)
    found = list(terms.values())
    if len(found) > MOST_TERMS:
        rest = [summand for term in found[MOST_TERMS - 1 :] for summand in term.summands]
        found[MOST_TERMS - 1 :] = [LossTerm("other terms", found[MOST_TERMS - 1].location, rest)]
    taken: set[str] = set()
    for term in found:
        term.name = unique_name(term.name, taken)
        taken.add(term.name)
    return found


def _name(
    trace: StepTrace, layers: Layers, summand: Summand, operand: tuple[str, bool] | None, is_alone: bool
) -> tuple[str, Location | None]:
    """The name is empty for a regulariser that the user has not named."""
    graph = trace.graph
    added_at = summand.sums[-1][0].location if summand.sums else None
    keras_lines = {as_location(graph.line)} if graph.is_fitted else set()
    own = next(
        (op.location for op in summand.chain if op.location not in (None, added_at, *keras_lines)), None
    )
    declared = {trace.named(name): as_location(line) for name, line in graph.added_losses.items()}
    added = next(
        (
            value
            for value in (summand.top, *(tensor for op in summand.chain for tensor in op.outputs))
            if value in declared
        ),
        None,
    )
    assigned = assigned_name(own) if own else None
    if operand and operand[1]:
        return operand[0], own or added_at
    if assigned and not _is_a_layers_line(layers, own):
        return assigned, own
    if summand.is_a_penalty:
        lines = (
            as_location(entry.line) for at, entry in enumerate(graph.state) if summand.top.state >> at & 1
        )
        return "", next(filter(None, lines), own or added_at)
    if added is not None:
        layer = layers.of(added.op) if added.op else None
        line = layer.location if layer and declared[added] in keras_lines else declared[added]
        return f"loss of {layer.name}" if layer else "added loss", line or own
    if operand:
        return operand[0], own or added_at
    if is_alone and not graph.is_fitted:
        return "loss", own or as_location(graph.line)
    output = _output_behind(trace, layers, summand)
    is_users = own is not None and not any("compile_loss/" in op.name for op in summand.chain[:1])
    if output is None:
        return "loss", own or added_at
    return output.name, own if is_users or (own and is_alone) else output.location or own


def _is_a_layers_line(layers: Layers, location: Location | None) -> bool:
    """What such a line assigns to is the layer or the model, not the term."""
    return any(layer.location == location and layer.variables for layer in layers.all)


def _output_behind(trace: StepTrace, layers: Layers, summand: Summand) -> TracedLayer | None:
    ops = set(trace.leading_to([summand.top]))

    def feeds_it(layer: TracedLayer) -> bool:
        return any(
            tensor.op in ops or (tensor.op and tensor.op.inputs[0].op in ops) for tensor in layer.outputs
        )

    feeding = [*filter(feeds_it, layers.all)]
    return max(feeding, key=lambda layer: (layer.position, -len(layer.name)), default=None)


def _operand_names(summands: list[Summand]) -> dict[int, tuple[str, bool]]:
    """By the id of a summand: what the line that adds it calls it, and whether that is a variable's name."""
    found: dict[int, tuple[str, bool]] = {}
    lines = [op.location for summand in summands for op, _ in summand.sums if op.location]
    written = [line for line in dict.fromkeys(lines) if len(operand_names(line)) > 1]
    for line in written:
        # What lies below one operand of this line, by the line's outermost addition and the way from there.
        groups: dict[tuple[tuple[int, int], ...], list[Summand]] = {}
        for summand in summands:
            if way := tuple((id(op), at) for op, at in summand.sums if op.location == line):
                groups.setdefault(way, []).append(summand)
        names, counts = operand_names(line), Counter(way[0][0] for way in groups)
        if set(counts.values()) != {len(names)}:
            continue
        whole = assigned_name(line) if line != written[0] else None
        for index, group in enumerate(groups.values()):
            name, is_a_variable = names[index % len(names)]
            for summand in group:
                # An inner line that adds up formulas has named their sum.
                found[id(summand)] = (whole, True) if whole and not is_a_variable else (name, is_a_variable)
    return found
