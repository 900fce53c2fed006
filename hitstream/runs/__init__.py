"""A run as a whole: starting its processes, watching them, and gathering its results."""
