"""What Python users call, and what each command calls."""
