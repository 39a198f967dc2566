"""The features, in the order of their tabs."""

from gradviz.ui.features import comparing, debugging, script_steps, tensors, terms, trying
from gradviz.ui.workbench import Feature

FEATURES: tuple[Feature, ...] = (
    debugging.attach,
    script_steps.attach,
    tensors.attach,
    comparing.attach,
    terms.attach,
    trying.attach,
)
