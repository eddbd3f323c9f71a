"""Ports and margins."""
