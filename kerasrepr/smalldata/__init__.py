"""Small-sample methods, and finding out which of them help."""

import importlib
import pkgutil

import kerasrepr.tuning  # noqa: F401
from kerasrepr.smalldata.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):  # a method registers when its file is read
    importlib.import_module(_module.name)
