"""Scores, their intervals, survival statistics, thresholds, and what features tell of a slide."""
