"""Tool-use tasks with checked outcomes, for this agent and its peers on one model. See docs/benchmark.md."""
