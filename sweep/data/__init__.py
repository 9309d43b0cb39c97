"""Tables: reading, variables, encoding and folds."""
