"""One module per section of a report. Each adds its blocks to a `Page`, from a record of `sweep.evaluation`."""
