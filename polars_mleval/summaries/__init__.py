"""Reports: which queries to run, and what to say about their results."""
