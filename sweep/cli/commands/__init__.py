"""One module per group of commands. Each command imports its dependencies when called, to keep startup fast."""
