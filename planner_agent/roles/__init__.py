"""What the planner, the re-planner and the responder ask a model. Nothing here knows of the graph."""
