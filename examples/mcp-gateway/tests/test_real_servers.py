"""The gateway in front of the reference servers."""

import json
import os
import signal
from typing import Any

from harness import MODES, PATIENCE, GatewayTest, call, find, index, text, until_it_runs
from mcp.types import ElicitResult

ASK = {"call_rules": [{"name": "ask-first", "tools": ["files/write_file"], "then": "confirm"}]}


class RealServers(GatewayTest):
    async def test_lists_calls_from_a_signature_and_searches(self) -> None:
        (self.folder / "note.txt").write_text("The gate code is 4711.")
        for mode, revision in zip(MODES, ["2026-07-28", "2025-11-25"], strict=True):
            async with self.gateway(self.real_servers(), mode=mode) as client:
                self.assertEqual(client.protocol_version, revision)
                read_only = {tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools}
                self.assertEqual([name for name in read_only if not read_only[name]], ["call_write_tool", "call_tool"])
                for part in ["files__read_text_file(path", "git__git_status(repo_path)", "files__write_file"]:
                    self.assertIn(part, await index(client))

                note = await call(client, "files__read_text_file", path=f"{self.folder}/note.txt")
                self.assertEqual((text(note), note.is_error), ("The gate code is 4711.", False))
                self.assertTrue((await call(client, "files__read_text_file", path=f"{self.folder}/absent")).is_error)

                self.assertIn("time__convert_time", await find(client, "convert between time zones"))
                definition = await find(client, "select:git__git_log")
                self.assertIn("max_count", definition)
                self.assertEqual(await find(client, "select:git__git_log"), definition)

        seen = [(event["type"], event.get("ruling") or event.get("outcome")) for event in self.events()]
        calls = [("call", "run"), ("outcome", "succeeded"), ("call", "run"), ("outcome", "failed")]
        self.assertEqual(seen, 2 * (calls + 3 * [("search", None)]))
        self.assertNotIn("note.txt", json.dumps(self.events()))

    async def test_an_argument_rule_refuses(self) -> None:
        rule = {"name": "app-only", "tools": ["files/create_directory"], "then": "refuse", "message": "Only under app."}
        policy = {"call_rules": [rule | {"unless": {"argument": "path", "under": [f"{self.folder}/app"]}}]}
        async with self.gateway(self.real_servers("files"), policy) as client:
            for path in ["outside", "app/../outside", "app2"]:
                refused = await call(client, "files__create_directory", path=f"{self.folder}/{path}")
                self.assertTrue(refused.is_error)
                self.assertIn("Only under app.", text(refused))
            self.assertFalse((await call(client, "files__create_directory", path=f"{self.folder}/app")).is_error)
        self.assertEqual([path.name for path in self.folder.glob("[!.]*/")], ["app"])

    async def test_a_write_waits_for_the_person(self) -> None:
        questions: list[str] = []
        answers: list[ElicitResult] = []

        async def person(_: Any, question: Any) -> ElicitResult:
            questions.append(question.message)
            return answers.pop()

        async def write(name: str, *answer: ElicitResult) -> bool:
            answers.extend(answer)
            result = await call(client, "files__write_file", path=f"{self.folder}/{mode}-{name}", content="x")
            self.assertEqual(answers, [])
            self.assertEqual((self.folder / f"{mode}-{name}").exists(), not result.is_error)
            return not result.is_error

        def allow(scope: str) -> ElicitResult:
            return ElicitResult(action="accept", content={"allow": f"This tool with {scope} arguments, from now on"})

        for mode in MODES:
            async with self.gateway(self.real_servers("files"), ASK, mode=mode, elicitation_callback=person) as client:
                await find(client, "select:files__write_file")
                self.assertFalse(await write("a", ElicitResult(action="decline")))
                self.assertIn(f'"path": "{self.folder}/{mode}-a"', questions[-1])
                self.assertFalse(await write("a", ElicitResult(action="cancel")))
                self.assertTrue(await write("a", ElicitResult(action="accept", content={})))
                self.assertTrue(await write("a", allow("these")))
                self.assertTrue(await write("a"))
                self.assertTrue(await write("b", allow("any")))
                self.assertTrue(await write("c"))

    async def test_an_answer_counts_once_and_only_for_its_call(self) -> None:
        async def unused(*_: Any) -> ElicitResult:
            raise AssertionError("the test answers by itself")

        async def write(name: str, question: Any = None) -> Any:
            arguments = {"name": "files__write_file", "arguments": {"path": f"{self.folder}/{name}", "content": "x"}}
            return await client.session.call_tool(
                "call_tool",
                arguments,
                allow_input_required=True,
                request_state=question and question.request_state,
                input_responses=question and {key: ElicitResult(action="accept") for key in question.input_requests},
            )

        async with self.gateway(self.real_servers("files"), ASK, elicitation_callback=unused) as client:
            await find(client, "select:files__write_file")
            question = await write("asked")
            self.assertEqual((await write("other", question)).result_type, "input_required")
            self.assertFalse((await write("asked", question)).is_error)
            self.assertEqual((await write("asked", question)).result_type, "input_required")
        self.assertFalse((self.folder / "other").exists())

    async def test_without_elicitation_the_refusal_gives_a_rule_that_works(self) -> None:
        path, cautious = self.folder / "new.txt", {"confirm_unknown_risk": True}
        async with self.gateway(self.real_servers("files"), cautious) as client:
            unread = await call(client, "files__write_file", path=str(path), content="x")
            self.assertIn("call it again", text(unread))
            refusal = text(await call(client, "files__write_file", path=str(path), content="x"))
        self.assertFalse(path.exists())
        advised, _ = json.JSONDecoder().raw_decode(refusal, refusal.index("{"))
        async with self.gateway(self.real_servers("files"), cautious | advised) as client:
            await find(client, "select:files__write_file")
            await call(client, "files__write_file", path=str(path), content="x")
        self.assertEqual(path.read_text(), "x")

    async def test_a_killed_server_returns(self) -> None:
        async with self.gateway(self.real_servers("time", "files")) as client:
            before = await index(client)
            self.assertIn("datetime", text(await call(client, "time__get_current_time", timezone="UTC")))
            pid = int((self.folder / "time.pid").read_text())
            os.kill(pid, signal.SIGKILL)
            self.assertIn("time.pid", text(await call(client, "files__list_directory", path=str(self.folder))))
            self.assertEqual(await index(client), before)
            await until_it_runs(client, "time__get_current_time", timezone="UTC")
            self.assertNotEqual(int((self.folder / "time.pid").read_text()), pid)
        self.assertIn("time is down", self.log())

    def test_check_prints_tools_and_tokens(self) -> None:
        saved = self.folder / "tools.json"
        options = [*self.options(self.real_servers()), "--save-tools", str(saved), "--timeout", str(PATIENCE)]
        checked = self.run_gateway("check", *options)
        self.assertEqual(checked.returncode, 0, checked.stdout)
        self.assertRegex(checked.stdout, r"time: 2 tools, about \d+ tokens\n  convert_time\n  get_current_time\n")
        before, after = (int(line.split()[-2]) for line in checked.stdout.splitlines()[-2:])
        self.assertLess(2 * after, before)
        self.assertEqual(
            [server["name"] for server in json.loads(saved.read_text())["servers"]], [*sorted(self.real_servers())]
        )
