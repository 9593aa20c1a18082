"""The types of node that need more than a few lines in the runner."""
