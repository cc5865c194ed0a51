"""Linear classifiers on the features of a frozen backbone, for the study and for `train`."""
