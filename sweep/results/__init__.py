"""`results.h5`: its schema, writer and reader."""
