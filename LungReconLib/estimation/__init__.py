"""From a frame to an estimate, or to a refusal with its reason."""
