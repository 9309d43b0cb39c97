"""Row conditions: parsing and evaluation."""
