"""New bags from the figures of articles and textbooks (section 3.1)."""
