"""What output folders and models record of their images: `split.csv`, and which images trained a model."""
