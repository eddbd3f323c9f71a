"""Slicer's MRML nodes."""
