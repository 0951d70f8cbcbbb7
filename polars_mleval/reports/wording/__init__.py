"""How a report says what `checks` found. Nothing here computes a statistic or a verdict."""
