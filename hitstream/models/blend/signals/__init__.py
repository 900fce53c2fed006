"""Each signal has a file with its tables, how it counts an event, and how it nominates and describes candidates."""
