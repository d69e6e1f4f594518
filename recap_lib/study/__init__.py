"""A cohort with its settings, and everything that is computed from it and stored."""
