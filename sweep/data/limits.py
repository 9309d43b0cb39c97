"""Maximum table sizes. Each is well above the size of a registry export."""

MAX_FILE_BYTES = 4 * 2**30  # decompressed
MAX_WORKBOOK_BYTES = 2**30  # decompressed; a sheet is loaded completely, as Python objects
MAX_COLUMNS = 10_000
MAX_CELLS = 250_000_000  # of a table in memory; prediction streams chunks and has no cell limit
MAX_LEVELS = 1_000
