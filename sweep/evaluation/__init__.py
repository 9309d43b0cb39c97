"""Performance metrics and summaries. Numbers only: no plotting."""
