"""The official SDK's server over Streamable HTTP, behind a token. It prints its port on loopback."""

import socket
import sys
from typing import Any

import uvicorn
from mcp.server.mcpserver import MCPServer


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


server = MCPServer("sums", log_level="ERROR")
server.add_tool(add)
app = server.streamable_http_app()


async def guarded(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] == "http" and (b"authorization", f"Bearer {sys.argv[1]}".encode()) not in scope["headers"]:
        await send({"type": "http.response.start", "status": 401, "headers": [(b"www-authenticate", b"Bearer")]})
        await send({"type": "http.response.body"})
    else:
        await app(scope, receive, send)


listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(guarded, log_level="error")).run(sockets=[listener])
