"""Tasks and their rows: the catalogue of built-in tasks, readers for users' files, splits and samples."""
