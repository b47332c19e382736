from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
MCP_SERVER = str(Path(__file__).with_name("mcp_server.py"))
