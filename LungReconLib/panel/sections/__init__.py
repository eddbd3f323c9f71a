"""The panel, one file for each step of the work."""
