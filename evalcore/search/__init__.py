"""`tune` and `settle`: deciding which runs a study adds next."""
