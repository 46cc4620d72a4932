"""The text, tables and HTML report of `gpuexp history`."""
