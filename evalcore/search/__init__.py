"""`tune` and `settle`: decide which runs a study adds next."""
