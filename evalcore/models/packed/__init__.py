"""Running a stock model's layers without padding."""
