"""The stages of a comparison: align two audits, pair their rows, test what changed, and describe it."""
