"""What is saved and how: the journal of a run, and the codec that turns objects into plain data."""
