"""What passes between the client and a server."""

import asyncio
import json
import subprocess
import sys
from typing import Any

from harness import ENV, HERE, MODES, PATIENCE, GatewayTest, call, find, index, lab, text, until, until_it_runs
from mcp import MCPError


class PassingThrough(GatewayTest):
    async def test_results_and_errors(self) -> None:
        for mode in MODES:
            async with self.gateway({"old": lab(), "new": lab(NEWEST="1")}, mode=mode) as client:
                for server in ["old", "new"]:
                    picture = await call(client, f"{server}__picture")
                    image, audio, note = picture.content
                    self.assertEqual((image.mime_type, image.data), ("image/png", "iVBORw0KGgo="))
                    self.assertEqual((audio.data, note.resource.text), ("UklGRg==", "A note."))
                    self.assertEqual((picture.structured_content, picture.meta["lab/run"]), ({"width": 1}, 7))

                    failed = await call(client, f"{server}__fail")
                    self.assertEqual((text(failed), failed.is_error), ("The sample is missing.", True))
                    with self.assertRaises(MCPError) as raised:
                        await call(client, f"{server}__reject")
                    error = raised.exception.error
                    self.assertEqual((error.code, error.message, error.data), (-32050, "Out of reagent.", {"left": 0}))
                self.assertEqual(text(await call(client, "old__half_emoji")), "\ufffd")

                request = {"name": "old__echo", "arguments": {"note": "é" * 1_000}}
                echoed = json.loads(text(await client.call_tool("call_tool", request, meta={"traceparent": "00-1"})))
                self.assertEqual(echoed["arguments"], request["arguments"])
                self.assertEqual(sorted(echoed["_meta"]), ["progressToken", "traceparent"])

    async def test_a_long_result_is_shortened_and_can_be_read_to_its_end(self) -> None:
        async with self.gateway({"lab": lab()}) as client:
            request = {"name": "lab__echo", "arguments": {"note": "é" * 1_000_000 + " the end"}}
            short = text(await client.call_tool("call_tool", request))
            self.assertIn("Partial result", short)
            self.assertLess(len(short), 20_000)
            read = {"result": short.split('"')[-2], "path": "/arguments/note", "offset": 1_999_000}
            self.assertIn("éé the end", text(await client.call_tool("read_result", read)))

    async def test_progress_and_cancellation(self) -> None:
        reports: asyncio.Queue[tuple[Any, ...]] = asyncio.Queue()

        async def report(*progress: Any) -> None:
            reports.put_nowait(progress)

        async def call_with_progress(name: str) -> Any:
            return await client.call_tool("call_tool", {"name": name, "arguments": {}}, progress_callback=report)

        async def is_cancelled() -> bool:
            return text(await call(client, "lab__cancellations")) == "1"

        for mode in MODES:
            async with self.gateway({"lab": lab()}, mode=mode) as client, asyncio.timeout(PATIENCE):
                self.assertEqual(text(await call_with_progress("lab__count")), "counted")
                self.assertEqual([await reports.get() for _ in range(20)], [(n + 1, 20, "counting") for n in range(20)])

                waiting = asyncio.create_task(call_with_progress("lab__wait"))
                await reports.get()
                waiting.cancel()
                await until(is_cancelled)
        waits = [
            event["outcome"] for event in self.events() if event["type"] == "outcome" and event["tool"] == "lab/wait"
        ]
        self.assertEqual(waits, ["unknown", "unknown"])

    async def test_a_changed_list_is_announced(self) -> None:
        announced = asyncio.Event()

        async def notice(message: Any) -> None:
            if getattr(message, "method", None) == "notifications/tools/list_changed":
                announced.set()

        async with self.gateway({"lab": lab()}, mode="legacy", message_handler=notice) as client:
            self.assertNotIn("teleport", await index(client))
            await call(client, "lab__upgrade")
            await asyncio.wait_for(announced.wait(), PATIENCE)
            self.assertIn("lab__teleport(", await index(client))

        async with self.gateway({"lab": lab(NEWEST="1")}) as client, client.listen(tools_list_changed=True) as changes:
            self.assertNotIn("teleport", await index(client))
            await call(client, "lab__upgrade")
            await asyncio.wait_for(anext(aiter(changes)), PATIENCE / 2)
            self.assertEqual(text(await call(client, "lab__teleport")), "teleported")

    async def test_a_large_index_survives_a_cut_at_2_kb(self) -> None:
        schema = {"type": "object", "properties": {"größe": {"type": "integer"}}}
        names = [f"measure_sample_{number}" for number in range(400)]
        (self.folder / "many.json").write_text(json.dumps([{"name": name, "inputSchema": schema} for name in names]))
        async with self.gateway({"lab": lab(CATALOGUE=f"{self.folder}/many.json")}) as client:
            shown = await index(client)
            self.assertEqual([name for name in names if f"lab__{name}(größe?:int)" not in shown], [])
            self.assertLess(len(client.instructions.encode()), 2000)
            page = [tool for tool in (await client.list_tools()).tools if tool.name.startswith("tool_index_")][-1]
            self.assertIn("lab__measure_sample_99(", text(await client.call_tool(page.name, {})))

    async def test_a_role_hides_tools(self) -> None:
        policy = {"roles": {"viewer": {"allow": ["lab/pid"]}}}
        async with self.gateway({"lab": lab()}, policy, ["--role", "viewer"]) as client:
            self.assertNotIn("lab__echo", await index(client) + await find(client, "echo"))
            for refused in [await call(client, "lab__echo"), await client.call_tool("lab__echo", {})]:
                self.assertIn("Unknown tool", text(refused))
            self.assertFalse((await call(client, "lab__pid")).is_error)

    def http_server(self, token: str, port: int = 0) -> tuple[subprocess.Popen[str], int]:
        command = [sys.executable, str(HERE / "http_server.py"), token, str(port)]
        server = self.enterContext(subprocess.Popen(command, env=ENV, stdout=subprocess.PIPE, text=True))
        self.addCleanup(server.kill)
        assert server.stdout
        return server, int(server.stdout.readline())

    async def test_a_remote_server_gets_its_headers_and_returns(self) -> None:
        server, port = self.http_server("open-sesame")
        url = f"http://127.0.0.1:{port}/mcp?key=hush-hush"
        servers = {
            "sums": {"type": "http", "url": url, "headers": {"Authorization": "Bearer open-sesame"}},
            "locked": {"url": url, "headers": {"Authorization": "Bearer wrong-guess"}},
        }
        async with self.gateway(servers) as client:
            self.assertEqual(text(await call(client, "sums__add", a=1, b=2)), "3")
            self.assertIn("asks for authorization", await find(client, "add"))
            server.kill()
            server.wait()
            lost = await call(client, "sums__add", a=1, b=2)
            self.assertTrue(lost.is_error)
            self.http_server("open-sesame", port)
            await until_it_runs(client, "sums__add", a=1, b=2)
        self.assertNotRegex(self.log() + text(lost), "open-sesame|wrong-guess|hush-hush")
