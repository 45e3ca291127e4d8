"""A user's own data: from a file as it was saved to a task and its rows."""
