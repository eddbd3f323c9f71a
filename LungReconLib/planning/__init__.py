"""Ports, margins and the resection."""
