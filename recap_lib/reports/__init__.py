"""From a free-text pathology report to the redacted prompt that the text encoder gets."""
