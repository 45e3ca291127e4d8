"""One folder for each kind of task, with its reader, metrics, display and head. Only the head imports torch."""
