"""The user's steps, as jobs: see `client.jobs`."""
