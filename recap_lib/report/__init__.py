"""The run folder: what the steps write there, what is out of date, and report.html."""
