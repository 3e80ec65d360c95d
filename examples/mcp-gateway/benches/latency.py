"""The time that the gateway adds to a call: python3 benches/latency.py PATH/TO/mcp-gateway

Calls go in turn to a server that answers at once, and to the same server behind the gateway, which has 300 tools
and writes events. The client is bare, so that little but the gateway is measured.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SERVER = ["node", str(Path(__file__).resolve().parent.parent / "tests" / "lab-server.mjs")]
WARM_UP, CALLS, TOOLS = 500, 5000, 300


class Client:
    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.requests = 0
        client = {"name": "latency", "version": "1"}
        self.time("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})

    def time(self, method: str, params: dict[str, Any]) -> float:
        """Milliseconds until the answer."""
        assert self.process.stdin and self.process.stdout
        self.requests += 1
        request = json.dumps({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}).encode()
        start = time.perf_counter()
        self.process.stdin.write(request + b"\n")
        self.process.stdin.flush()
        line = next(line for line in self.process.stdout if line.startswith(b"{"))
        elapsed = time.perf_counter() - start
        assert not json.loads(line)["result"].get("isError"), line
        return 1000 * elapsed


with tempfile.TemporaryDirectory() as folder:
    schema = {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]}
    Path(folder, "tools.json").write_text(
        json.dumps([{"name": f"echo_{n}", "inputSchema": schema} for n in range(TOOLS)])
    )
    entry = {"command": SERVER[0], "args": SERVER[1:], "env": {"CATALOGUE": f"{folder}/tools.json"}}
    Path(folder, "config.json").write_text(json.dumps({"mcpServers": {"lab": entry}}))
    direct = Client(SERVER)
    gateway = Client([sys.argv[1], "--config", f"{folder}/config.json", "--events", f"{folder}/events.jsonl"])
    gateway.time("tools/list", {})

    pairs = []
    for number in range(WARM_UP + CALLS):
        arguments = {"note": f"call {number}"}
        proxied = {"name": "call_tool", "arguments": {"name": "lab__echo_1", "arguments": arguments}}
        pairs.append(
            (direct.time("tools/call", {"name": "echo_1", "arguments": arguments}), gateway.time("tools/call", proxied))
        )
    for client in (direct, gateway):
        client.process.communicate()

for label, percentile in [("median", 50), ("95th percentile", 95)]:
    alone, behind = (statistics.quantiles(times, n=100)[percentile - 1] for times in zip(*pairs[WARM_UP:], strict=True))
    print(f"{label}: {alone:.3f} ms directly, {behind:.3f} ms through the gateway, {behind - alone:.3f} ms added")
