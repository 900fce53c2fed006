"""Users' own models: finding their classes, and ranking the vectors that they hand over."""
