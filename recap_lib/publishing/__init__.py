"""What a run shows its reader: report.html, table files, and the joined paper figures."""
