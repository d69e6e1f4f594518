"""From the table to each patient's bag, and the folds."""
