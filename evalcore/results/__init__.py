"""Load stored studies as typed runs, and read them under a protocol."""
