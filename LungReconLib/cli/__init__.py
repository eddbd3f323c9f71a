"""The lungrecon command."""
