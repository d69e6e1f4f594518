"""A report's findings as a row of a table. docs/fields.md gives the rules."""
