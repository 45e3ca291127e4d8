"""The Launch page's form."""
