"""One module for each kind of file. Each reads into, and writes from, an Arrow table."""
