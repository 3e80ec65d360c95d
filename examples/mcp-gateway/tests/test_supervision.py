"""Servers that are slow, crash or hang, and the gateway's own start and end."""

import asyncio
import json
import re
import signal
import subprocess
import time
from collections.abc import Callable

from harness import ENV, GATEWAY, HERE, PATIENCE, GatewayTest, Json, call, find, index, lab, text, until, until_it_runs


def living_processes() -> dict[int, int]:
    """Each one's parent."""
    rows = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True).splitlines()
    return {int(pid): int(parent) for pid, parent, state in map(str.split, rows) if not state.startswith("Z")}


def descendants(root: int) -> set[int]:
    children = {pid for pid, parent in living_processes().items() if parent == root}
    return children.union(*map(descendants, children))


def exchange(gateway: subprocess.Popen[str], method: str, params: Json) -> Json:
    assert gateway.stdin and gateway.stdout
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=gateway.stdin, flush=True)
    return dict(json.loads(gateway.stdout.readline())["result"])


class Supervision(GatewayTest):
    async def test_a_slow_server_holds_up_no_other(self) -> None:
        servers = {"quick": lab(), "slow": lab(WAIT_FOR=f"{self.folder}/go"), "typo": {"command": "x", "args": "y"}}
        async with self.gateway(servers, startup_wait=1) as client:
            await until_it_runs(client, "quick__pid")
            self.assertNotIn("slow__pid", await index(client))
            self.assertIn('"slow" is still starting', text(await call(client, "slow__pid")))
            self.assertIn("`args` must be a list", await find(client, "typo"))
            (self.folder / "go").touch()
            await until_it_runs(client, "slow__pid")
            self.assertIn("slow__pid(", await index(client))

    async def test_a_server_that_crashes_or_hangs_in_a_call_is_replaced(self) -> None:
        async with self.gateway({"a": lab(), "b": lab()}, flags=["--call-timeout", "3"]) as client:
            for tool in ["a__crash", "a__hang"]:
                pid = int(text(await call(client, "a__pid")))
                fatal = asyncio.create_task(call(client, tool))
                await until_it_runs(client, "b__pid")
                self.assertIn("may still have taken effect", text(await fatal))
                await until_it_runs(client, "a__pid")
                self.assertNotIn(pid, living_processes())
        self.assertNotIn("b is down", self.log())

    async def test_restarts_back_off(self) -> None:
        def delays() -> list[str]:
            return re.findall(
                r"quits is down: it exited at once \(exit status: 1\). Trying again in (.*)\.", self.log()
            )

        async def has_tried_thrice() -> bool:
            return len(delays()) >= 3

        async with self.gateway({"quits": {"command": "false"}}):
            await until(has_tried_thrice)
        self.assertEqual(delays()[:3], ["500ms", "1s", "2s"])

    def start(self, servers: Json, revision: str = "2025-11-25", wait: int = PATIENCE) -> subprocess.Popen[str]:
        """A bare client, which never reads the log and fails on any output but the protocol."""
        command, pipe = [GATEWAY, *self.options(servers), "--startup-wait", str(wait)], subprocess.PIPE
        command += ["--tools", "index"]
        gateway = self.enterContext(subprocess.Popen(command, env=ENV, stdin=pipe, stdout=pipe, stderr=pipe, text=True))
        self.addCleanup(gateway.kill)
        hello = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "bare", "version": "1"}}
        self.assertEqual(exchange(gateway, "initialize", hello)["protocolVersion"], revision)
        return gateway

    def test_speaks_the_older_revisions_whatever_a_server_logs(self) -> None:
        chatty = {"command": "sh", "args": ["-c", 'seq 100000 >&2; exec node "$0"', str(HERE / "lab-server.mjs")]}
        for revision in ["2024-11-05", "2025-03-26", "2025-06-18"]:
            gateway = self.start({"lab": chatty}, revision)
            self.assertIn("lab__fail(", json.dumps(exchange(gateway, "tools/list", {})))
            result = exchange(gateway, "tools/call", {"name": "call_tool", "arguments": {"name": "lab__fail"}})
            self.assertEqual(result, {"content": [{"type": "text", "text": "The sample is missing."}], "isError": True})

    def test_no_descendant_outlives_the_gateway(self) -> None:
        launcher = {"command": "sh", "args": ["-c", 'node "$0"; true', str(HERE / "lab-server.mjs")]}
        servers = {"stubborn": launcher | {"env": {"STUBBORN": "1"}}, "starting": lab(WAIT_FOR=f"{self.folder}/never")}
        endings: list[tuple[Callable[[subprocess.Popen[str]], object], int]] = [
            (lambda gateway: gateway.stdin and gateway.stdin.close(), 0),
            (lambda gateway: gateway.terminate(), 0),
            (lambda gateway: gateway.kill(), -signal.SIGKILL),
        ]
        for end, code in endings:
            gateway, deadline = self.start(servers, wait=1), time.monotonic() + PATIENCE
            ask = {"name": "call_tool", "arguments": {"name": "stubborn__pid"}}
            while (result := exchange(gateway, "tools/call", ask)).get("isError"):
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.05)
            family = descendants(gateway.pid)
            self.assertIn(int(result["content"][0]["text"]), family)
            end(gateway)
            self.assertEqual(gateway.wait(PATIENCE), code)
            deadline = time.monotonic() + PATIENCE
            while family & living_processes().keys():
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.05)

    def test_check_names_each_failure_and_no_secret(self) -> None:
        leaky = lab(LAB_KEY="hunter2")
        leaky["args"] += ["--token", "swordfish"]
        servers = {
            "acme/leaky": leaky,
            "off": {"command": "false", "disabled": True},
            "missing": {"command": f"{self.folder}/absent"},
            "mistaken": {"command": "node", "env": "KEY=hunter2"},
            "itself": {"command": GATEWAY, "args": ["--config", f"{self.folder}/config.json"]},
        }
        checked = self.run_gateway("check", *self.options(servers), "--timeout", str(PATIENCE))
        self.assertEqual(checked.returncode, 1)
        for line in ["acme_leaky: 12 tools", "missing: FAILED: cannot run", "mistaken: FAILED: `env` must be"]:
            self.assertIn(line, checked.stdout)
        self.assertNotIn("off:", checked.stdout)
        self.assertIn("lists the gateway as one of its own servers", checked.stderr)
        self.assertIn("acme_leaky: starting with [hidden] and --token,[hidden]", checked.stderr)
        self.assertNotRegex(checked.stdout + checked.stderr, "hunter2|swordfish")

    def test_a_setup_that_cannot_work_ends_the_gateway(self) -> None:
        cases: list[tuple[Json, Json | None, str]] = [
            ({}, None, "no enabled server"),
            ({"a": {"comand": "x"}}, None, "a: it has neither `command` nor `url`"),
            ({"a": lab()}, {"rule": []}, "policy.json"),
            ({"a": lab()}, {"roles": {"viewer": {}}}, "--role"),
        ]
        for servers, policy, cause in cases:
            ended = self.run_gateway(*self.options(servers, policy))
            self.assertEqual((ended.returncode, ended.stdout), (1, ""))
            self.assertIn(cause, ended.stderr)
        self.assertIn("--config", self.run_gateway().stderr)
