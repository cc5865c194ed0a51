"""Methods that act on the model: regularisers and distillation."""
