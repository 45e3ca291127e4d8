"""Tables, verdicts and correlations, as pure functions of typed runs."""
