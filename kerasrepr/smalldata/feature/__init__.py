"""Methods that shape the feature space: metric losses and episodes."""
