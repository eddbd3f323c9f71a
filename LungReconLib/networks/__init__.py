"""Networks, losses and training: the only package that imports torch."""
