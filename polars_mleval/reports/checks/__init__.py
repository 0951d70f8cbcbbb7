"""What decides a report's findings. Each check runs queries, and gives frames and findings."""
