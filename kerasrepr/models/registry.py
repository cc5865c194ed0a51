"""Every architecture, by the name that the command line uses."""

from kerasrepr.errors import unknown
from kerasrepr.models import alexnet
from kerasrepr.models.architecture import Architecture

ARCHITECTURES: dict[str, Architecture] = {
    value.name: value
    for family in (alexnet,)
    for value in vars(family).values()
    if isinstance(value, Architecture)
}


def get_architecture(name: str) -> Architecture:
    if name.lower() not in ARCHITECTURES:
        raise unknown("architecture", name, ARCHITECTURES)
    return ARCHITECTURES[name.lower()]
