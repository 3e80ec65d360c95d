"""A bare MCP client that can give any name, and a home folder of its own for each test."""

import json
import queue
import subprocess
import sys
import tempfile
import threading
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness import ENV, GATEWAY, HERE, PATIENCE, Json

# Enough tools for an index.
LARGE = 40


def stub(**settings: Any) -> Json:
    return {"command": sys.executable, "args": ["-S", str(HERE / "stub_server.py"), json.dumps(settings)]}


def said(result: Json) -> str:
    return "\n".join(block["text"] for block in result["content"])


class StubClient:
    def __init__(self, gateway: subprocess.Popen[str], name: str, answers: Json) -> None:
        """`answers` has a result for each request of the gateway that the client takes. `None` leaves it open."""
        self.gateway, self.answers, self.requests = gateway, answers, 0
        self.incoming: queue.Queue[Json] = queue.Queue()
        self.heard: list[Json] = []
        threading.Thread(target=self.listen, daemon=True).start()
        capabilities: Json = {method.split("/")[0]: {} for method in answers}
        client = {"name": name, "version": "1"}
        self.hello = self.request(
            "initialize", protocolVersion="2025-11-25", capabilities=capabilities, clientInfo=client
        )
        self.send(method="notifications/initialized")

    def listen(self) -> None:
        assert self.gateway.stdout
        for line in self.gateway.stdout:
            self.incoming.put(json.loads(line))
        self.incoming.put({})

    def send(self, **message: Any) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.gateway.stdin, flush=True)

    def start(self, method: str, /, **params: Any) -> int:
        self.requests += 1
        self.send(id=self.requests, method=method, params=params)
        return self.requests

    def take(self, method: str | None, request: int | None = None) -> Json:
        """The first message with this method, or the response to this request."""
        while True:
            for message in self.heard:
                if message.get("method") == method and request in (None, message.get("id")):
                    self.heard.remove(message)
                    return message
            message = self.incoming.get(timeout=PATIENCE)
            assert message, "the gateway has ended"
            if "id" in message and (answer := self.answers.get(message.get("method", ""))):
                self.send(id=message["id"], result=answer)
            self.heard.append(message)

    def request(self, method: str, /, **params: Any) -> Json:
        response = self.take(None, self.start(method, **params))
        assert "result" in response, response
        return dict(response["result"])

    def tools(self) -> Json:
        return {tool["name"]: tool for tool in self.request("tools/list")["tools"]}

    def call(self, tool: str, /, **arguments: Any) -> str:
        return said(self.request("tools/call", name=tool, arguments=arguments))

    def call_through(self, carrier: str, tool: str) -> str:
        self.call("find_tools", query=f"select:{tool}")
        return self.call(carrier, name=tool, arguments={})


class HomeTest(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.project = self.home / "project"
        (self.project / ".git").mkdir(parents=True)
        self.env = ENV | {"HOME": str(self.home)}

    def write(self, path: str, content: Any) -> Path:
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes((content if isinstance(content, str) else json.dumps(content, indent=2)).encode())
        return file

    def use_browser(self) -> None:
        """A person who agrees to every sign-in."""
        browser = self.write("browser", f"#!{sys.executable}\nimport sys, urllib.request as u\nu.urlopen(sys.argv[1])")
        browser.chmod(0o700)
        self.env["BROWSER"] = str(browser)

    def command(self, *arguments: str, status: int = 0) -> str:
        ran = subprocess.run(
            [GATEWAY, *arguments], check=False, cwd=self.project, env=self.env, capture_output=True, text=True
        )
        self.assertEqual(ran.returncode, status, ran.stdout + ran.stderr)
        return ran.stdout + ran.stderr

    def launch(self, command: Sequence[str], name: str, answers: Json | None = None, **env: str) -> StubClient:
        pipe, log = subprocess.PIPE, self.enterContext((self.home / "log").open("a"))
        gateway = subprocess.Popen(
            command, cwd=self.project, env=self.env | env, stdin=pipe, stdout=pipe, stderr=log, text=True
        )
        self.enterContext(gateway)
        self.addCleanup(gateway.wait)
        self.addCleanup(gateway.terminate)
        return StubClient(gateway, name, answers or {})

    def connect(
        self,
        name: str,
        servers: Json,
        flags: Sequence[str] = ("--startup-wait", str(PATIENCE)),
        policy: Json | None = None,
        answers: Json | None = None,
        **env: str,
    ) -> StubClient:
        command = [GATEWAY, "--config", str(self.write("servers.json", {"mcpServers": servers})), *flags]
        if policy:
            command += ["--policy", str(self.write("policy.json", policy))]
        return self.launch(command, name, answers, **env)
