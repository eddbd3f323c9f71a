"""Studies on a cohort, and their reports."""
