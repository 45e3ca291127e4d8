"""The scheduler, and the actions on its queue: launching, editing, retraining and following progress."""
