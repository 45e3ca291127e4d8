"""Loading stored studies as typed runs, and reading them under a protocol."""
