"""Whether a score holds: the questions of a clinical paper."""
