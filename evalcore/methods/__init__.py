"""The built-in methods. The dashboard reads their settings, so they import torch only inside their hooks."""
