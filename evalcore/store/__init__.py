"""The workspace: its SQLite database and the files of each run."""
