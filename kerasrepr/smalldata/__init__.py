"""Finding out what helps when there are few images."""

from kerasrepr.smalldata.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
