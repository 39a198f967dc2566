"""The features, in the order of their tabs."""

from gradviz.ui.features import comparing, debugging, tensors
from gradviz.ui.workbench import Feature

FEATURES: tuple[Feature, ...] = (debugging.attach, tensors.attach, comparing.attach)
