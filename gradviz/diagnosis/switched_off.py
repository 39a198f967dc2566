"""Variables that reach the loss only through a term whose weight is 0."""

from __future__ import annotations

from gradviz.core.findings import Finding
from gradviz.diagnosis.evidence import Evidence
from gradviz.diagnosis.rule import Rule


def judge(evidence: Evidence) -> Finding | None:
    columns = [
        column for column in evidence.stream.info.get("switched_off", ()) if evidence.late.is_zero[column]
    ]
    if not columns:
        return None
    message = (
        f"The gradient of {evidence.names(columns)} is exactly zero, because the only loss term that depends "
        f"on {'it' if len(columns) == 1 else 'them'} has a weight of 0. That may well be intended."
    )
    fix = "Nothing, if that term is switched off on purpose. Otherwise give it a weight above zero."
    return evidence.finding("zero_gradient", "info", "switched_off", message, fix, columns, 0, columns[-1])


RULE = Rule(judge, "terms with a weight of 0", needs=("many steps",))
