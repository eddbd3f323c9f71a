"""The thoracoscope: calibration, field, pictures and masks."""
