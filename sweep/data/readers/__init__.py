"""File formats, read into named columns of cells."""
