"""Synthetic thoracoscope pictures with their truth: scenes, tissue appearance, light and camera."""
