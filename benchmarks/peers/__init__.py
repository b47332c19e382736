"""This agent and its peers, side by side on one simulated model. docs/performance.md has the method."""
