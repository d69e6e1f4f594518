"""Questions put to a study or a result. Each answers with a table."""
