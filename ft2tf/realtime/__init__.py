"""Sessions whose caller keeps the clock."""
