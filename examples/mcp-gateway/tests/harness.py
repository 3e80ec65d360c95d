"""Runs the built gateway under the official MCP client. `.ci/agents` sets MCP_GATEWAY and MCP_SERVERS_BIN."""

import asyncio
import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

GATEWAY = os.environ["MCP_GATEWAY"]
BIN = Path(os.environ["MCP_SERVERS_BIN"])
HERE = Path(__file__).parent
# The client's modes: the newest revision, and the newest with a handshake.
MODES = ("auto", "legacy")
# Only a failing test waits this long.
PATIENCE = 120
# No key or proxy of the developer's takes part.
ENV = {"PATH": os.environ["PATH"]}

Json = dict[str, Any]


def lab(**env: str) -> Json:
    return {"command": "node", "args": [str(HERE / "lab-server.mjs")], "env": env}


def text(result: Any) -> str:
    return "\n".join(block.text for block in result.content)


async def call(client: Client, name: str, /, **arguments: Any) -> Any:
    return await client.call_tool("call_tool", {"name": name, "arguments": arguments})


async def find(client: Client, query: str) -> str:
    return text(await client.call_tool("find_tools", {"query": query}))


async def index(client: Client) -> str:
    """What a client that cuts each description at 2 kB shows to the model."""
    tools = (await client.list_tools()).tools
    return "\n".join(tool.description.encode()[:2000].decode(errors="ignore") for tool in tools)


async def until(condition: Callable[[], Awaitable[bool]]) -> None:
    async with asyncio.timeout(PATIENCE):
        while not await condition():
            await asyncio.sleep(0.05)


async def until_it_runs(client: Client, name: str, /, **arguments: Any) -> None:
    async def runs() -> bool:
        return not (await call(client, name, **arguments)).is_error

    await until(runs)


class GatewayTest(unittest.IsolatedAsyncioTestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()

    async def asyncSetUp(self) -> None:
        asyncio.get_running_loop().set_debug(False)

    def real_servers(self, *names: str) -> Json:
        subprocess.run(["git", "init", "--quiet", self.folder], check=True)
        servers: Json = {
            "files": {"command": f"{BIN}/mcp-server-filesystem", "args": [str(self.folder)]},
            "memory": {"command": f"{BIN}/mcp-server-memory", "env": {"MEMORY_FILE_PATH": f"{self.folder}/memory"}},
            "git": {"command": f"{BIN}/mcp-server-git", "args": ["--repository", str(self.folder)]},
            # The shell leaves the server's process id behind, so that a test can end it.
            "time": {
                "command": "sh",
                "args": ["-c", 'echo $$ > time.pid; exec "$0"', f"{BIN}/mcp-server-time"],
                "cwd": str(self.folder),
            },
        }
        return {name: servers[name] for name in names or servers}

    def options(self, servers: Json, policy: Json | None = None) -> list[str]:
        options = []
        for name, content in [("config", {"mcpServers": servers}), ("policy", policy)]:
            if content is not None:
                (self.folder / f"{name}.json").write_text(json.dumps(content))
                options += [f"--{name}", f"{self.folder}/{name}.json"]
        return options

    def run_gateway(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [GATEWAY, *arguments]
        return subprocess.run(
            command, check=False, env=ENV, input="", capture_output=True, text=True, timeout=2 * PATIENCE
        )

    @asynccontextmanager
    async def gateway(
        self,
        servers: Json,
        policy: Json | None = None,
        flags: Sequence[str] = (),
        startup_wait: int = PATIENCE,
        **client_options: Any,
    ) -> AsyncIterator[Client]:
        arguments = [*self.options(servers, policy), "--events", f"{self.folder}/events.jsonl", *flags]
        arguments += ["--startup-wait", str(startup_wait), "--tools", "index"]
        parameters = StdioServerParameters(command=GATEWAY, args=arguments, env=ENV)
        with (self.folder / "log").open("a") as log:
            transport = stdio_client(parameters, errlog=log)
            async with Client(transport, read_timeout_seconds=2 * PATIENCE, **client_options) as client:
                yield client

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def events(self) -> list[Json]:
        return [json.loads(line) for line in (self.folder / "events.jsonl").read_text().splitlines()]
