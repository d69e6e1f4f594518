"""The cohort's table, its files, its reports and its folds."""
