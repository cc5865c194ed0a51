"""The eight ways to lay a picture down: four quarter turns, each also mirrored. They are numbered from 0."""

import numpy as np

TURNS = range(8)
"""Turn 0 leaves a picture as it is."""

UNDOING = np.array([0, 3, 2, 1, 4, 5, 6, 7])
"""The turn that takes each one back."""


def turned(image: np.ndarray, turn: int) -> np.ndarray:
    """Return a view of an image whose first two axes are its rows and columns."""
    return np.rot90(image[:, ::-1] if turn >= 4 else image, turn)


def each_turned(squares: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Give each of a stack of square grey images its own turn."""
    result = squares.copy()
    for turn in np.unique(turns[turns > 0]):
        chosen = turns == turn
        result[chosen] = turned(squares[chosen].transpose(1, 2, 0), turn).transpose(2, 0, 1)
    return result


def laid_together(grey: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows of (one, other, turn), return the two stacks of thumbnails in float32, the second turned."""
    one, other, turns = pairs.T
    return grey[one].astype(np.float32), each_turned(grey[other], turns).astype(np.float32)


def all_turns(square: np.ndarray) -> np.ndarray:
    """Return a square grey image under every turn, as a stack."""
    return np.stack([turned(square, turn) for turn in TURNS])


def _differences() -> np.ndarray:
    corners = all_turns(np.arange(4).reshape(2, 2))
    number = {square.tobytes(): turn for turn, square in enumerate(corners)}
    return np.array([[number[turned(other, undo).tobytes()] for other in corners] for undo in UNDOING])


BETWEEN = _differences()
"""If one image under turn `a` matches another under turn `b`, it matches the other under `BETWEEN[a, b]`."""
