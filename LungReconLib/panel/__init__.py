"""The Slicer module: its logic for the Python console, and its panel."""
