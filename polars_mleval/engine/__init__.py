"""What a metric is, and the one way to run it."""
