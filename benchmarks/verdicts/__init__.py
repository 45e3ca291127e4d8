"""How often verdicts are false, and how many runs they take."""
