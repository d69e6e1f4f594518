"""Where a model looked, and what it saw there."""
