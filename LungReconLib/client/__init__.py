"""Starts a worker, asks it for a step by name, reports progress, cancels."""
