"""The Python API: what the commands do, with keywords for options and errors in Python's words."""
