"""The files that users get."""
