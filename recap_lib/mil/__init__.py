"""Multiple-instance models, their losses and their training."""
