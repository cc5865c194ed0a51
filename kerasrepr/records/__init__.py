"""What output folders share, their `split.csv`, and which images trained a model."""
