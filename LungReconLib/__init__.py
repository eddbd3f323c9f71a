"""LungRecon: the collapsed lung, estimated from thoracoscope pictures. Research use only."""

__version__ = "0.1.0"
PROGRAM = f"lungrecon {__version__}"
