"""The medical transfer study, and its parts as scikit-learn estimators.

The names below load on first use, so that the classifiers and hand-crafted features need no Keras.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kerasrepr.transfer.blend import LayerBlend as LayerBlend
    from kerasrepr.transfer.features import TransferFeatures as TransferFeatures
    from kerasrepr.transfer.folder import Study as Study
    from kerasrepr.transfer.handcrafted import HandcraftedFeatures as HandcraftedFeatures
    from kerasrepr.transfer.runner import study as study
    from kerasrepr.transfer.settings import StudySettings as StudySettings
    from kerasrepr.transfer.svm import ClassifierFusion as ClassifierFusion
    from kerasrepr.transfer.svm import TunedSVM as TunedSVM

_HOMES = {
    "ClassifierFusion": "svm",
    "HandcraftedFeatures": "handcrafted",
    "LayerBlend": "blend",
    "StudySettings": "settings",
    "Study": "folder",
    "TransferFeatures": "features",
    "TunedSVM": "svm",
    "study": "runner",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in ("TransferFeatures", "study"):
        importlib.import_module("kerasrepr.tuning")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
