"""`evalcore doctor`: checks of the devices, the hub, the data and the workspace."""
