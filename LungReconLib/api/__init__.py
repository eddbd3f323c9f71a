"""What the user can do. Every front end calls this."""
