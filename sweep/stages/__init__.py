"""The steps of the procedure. No stage touches files or processes."""
