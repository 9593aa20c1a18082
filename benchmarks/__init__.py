"""Speed targets, each as a ratio to a peer in the same run. See docs/internals/benchmarks.md."""
