"""What tests and benchmarks share: servers to run against, and where things are."""
