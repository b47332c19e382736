"""How tools are described to a model. The listing is most of a planner's prompt, so it says each thing once."""
