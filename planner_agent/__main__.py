from planner_agent.cli import app

app(prog_name="planner-agent")
