"""The sync and async edge, the journal, and all that leans on LangGraph's finer behaviour."""
