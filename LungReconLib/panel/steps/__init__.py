"""What the user can do, as functions of the session. Those that need a worker are jobs. `logic` lists them."""
