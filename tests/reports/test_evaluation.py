import numpy as np
from sklearn.metrics import confusion_matrix

from kerasrepr.reports.evaluation import MOST_CLASSES, confusion


def test_the_counts_are_scikit_learns():
    labels, decisions = np.random.default_rng(0).integers(0, 4, (2, 100))
    counts, rows, columns = confusion(labels, decisions, "abcd")
    np.testing.assert_array_equal(counts, confusion_matrix(labels, decisions))
    assert rows == columns == list("abcd")


def test_of_many_classes_the_worst_are_shown_with_all_their_images():
    labels = np.arange(100)
    counts, rows, columns = confusion(labels, np.where(labels < 90, labels, 50), list(map(str, labels)))
    assert len(rows) == counts.sum() == MOST_CLASSES
    assert (rows[-1], columns[-1], counts[:, -1].sum()) == ("99", "(any other)", 10)
