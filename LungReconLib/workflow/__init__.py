"""The user's steps as plain functions, and the files that they store."""
