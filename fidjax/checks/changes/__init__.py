"""What changed between two tables, or between two models: what is measured, the search for groups, and the folding."""
