"""CT to cone-beam CT, and correspondence between patients."""
