"""The process that serves the API to Slicer."""
