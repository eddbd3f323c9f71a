"""MODEL, PATIENT and examples as files, their migration, and safe writing."""
