"""The graph's nodes: plan, schedule, replan and respond."""
