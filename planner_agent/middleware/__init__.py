"""LangChain's `AgentMiddleware` and `state_schema` over a run with a plan. Only an agent that has them imports this."""
