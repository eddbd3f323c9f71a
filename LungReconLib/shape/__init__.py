"""Meshes, correspondence, the collapse model, and the interior that follows the surface."""
