"""The 1,000 classes of ILSVRC-2012, in the order of their sorted synsets, which published weights use.

Each name is the synset's first WordNet lemma, except for three that would otherwise repeat another:
"crane bird", "tank suit" and "Cardigan Welsh corgi".
"""

from importlib.resources import files

_LINES = files("kerasrepr").joinpath("imagenet.txt").read_text(encoding="utf-8").splitlines()

SYNSETS = tuple(line.partition(" ")[0] for line in _LINES)
NAMES = tuple(line.partition(" ")[2] for line in _LINES)
