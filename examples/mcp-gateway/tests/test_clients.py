"""What each client is offered, and that its protections hold."""

import json
import re

from harness import PATIENCE
from stub_client import LARGE, HomeTest, said, stub

CONFIRM = {"call_rules": [{"name": "ask-first", "tools": ["lab/send"], "then": "confirm"}]}
WAIT = ["--startup-wait", str(PATIENCE)]


class Clients(HomeTest):
    def test_a_client_with_a_search_or_a_small_catalogue_gets_the_real_tools(self) -> None:
        for name, padding in [("claude-code", LARGE), ("codex-mcp-client", LARGE), ("opencode", 0)]:
            client = self.connect(name, {"lab": stub(padding=padding)})
            tools = client.tools()
            self.assertEqual([name for name in tools if not name.startswith("lab__")], [])
            self.assertEqual(tools["lab__peek"]["annotations"], {"readOnlyHint": True})
            self.assertEqual(tools["lab__consent"]["_meta"], {"anthropic/requiresUserInteraction": True})
            self.assertEqual(tools["lab__dump"]["_meta"], {"anthropic/maxResultSizeChars": 300_000})
            self.assertNotIn("lab__button", tools)
            self.assertEqual(client.call("lab__wipe"), "ran wipe")
            self.assertEqual(len(client.call("lab__dump").splitlines()), 6000)

    def test_the_others_get_the_index_and_a_flag_overrules(self) -> None:
        servers = {"lab": stub(padding=LARGE)}
        for client, has_index in [
            (self.connect("gemini-cli-mcp-client", servers), True),
            (self.connect("a new client", servers), True),
            (self.connect("claude-code", servers, ENABLE_TOOL_SEARCH="false"), True),
            (self.connect("claude-code", servers, [*WAIT, "--tools", "index"]), True),
            (self.connect("opencode", servers, [*WAIT, "--tools", "real"]), False),
            (self.connect("a new client", servers, [*WAIT, "--client", "codex"]), False),
        ]:
            tools = client.tools()
            self.assertEqual(("call_tool" in tools, "lab__peek" in tools), (has_index, not has_index))

    def test_allowing_reads_allows_no_write(self) -> None:
        client = self.connect("opencode", {"lab": stub(padding=LARGE)})
        tools, carriers = client.tools(), ["call_read_tool", "call_write_tool", "call_tool"]
        self.assertEqual([tools[name]["annotations"]["readOnlyHint"] for name in carriers], [True, False, False])
        for tool, risk in [("peek", 0), ("edit", 1), ("wipe", 2), ("send", 2)]:
            pages = [page["description"] for name, page in tools.items() if name.startswith("tool_index_")]
            continued = [page for page in pages if page.startswith(f"More tools to call through {carriers[risk]}:")]
            self.assertIn(f"lab__{tool}", "".join([tools[carriers[risk]]["description"], *continued]))
            for at, carrier in enumerate(carriers):
                told = client.call_through(carrier, f"lab__{tool}")
                self.assertIn(f"ran {tool}" if at >= risk else f"through {carriers[risk]}", told)

    def test_the_index_keeps_what_meta_asks_for(self) -> None:
        client = self.connect("claude-code", {"lab": stub(padding=LARGE)}, ENABLE_TOOL_SEARCH="false")
        tools = client.tools()
        self.assertEqual(tools["call_read_tool"]["_meta"]["anthropic/maxResultSizeChars"], 300_000)
        self.assertEqual(len(client.call_through("call_read_tool", "lab__dump").splitlines()), 6000)
        self.assertTrue(tools["lab__consent"]["_meta"]["anthropic/requiresUserInteraction"])
        self.assertIn("as a tool of its own", client.call_through("call_tool", "lab__consent"))
        self.assertEqual(client.call("lab__consent"), "ran consent")

    def test_the_instructions_name_the_servers_and_carry_theirs(self) -> None:
        servers = {"lab": stub(name="lab") | {"description": "Runs experiments."}, "shop": stub(name="shop")}
        told = self.connect("codex-mcp-client", servers).hello["instructions"]
        self.assertIn("lab, shop", told.splitlines()[0])
        for part in ["lab: Runs experiments.", "Never use lab on Fridays.", "Never use shop on Fridays."]:
            self.assertIn(part, told)

    def test_what_an_entry_switches_off_stays_off(self) -> None:
        servers = {
            "a": stub() | {"excludeTools": ["send"]},
            "b": stub() | {"disabled_tools": ["send"]},
            "c": stub() | {"includeTools": ["peek"]},
            "d": stub() | {"enabled": False},
            "e": stub() | {"forbidden_but_how": 1, "blockList": ["send"]},
        }
        client = self.connect("a new client", servers, [*WAIT, "--tools", "index"])
        self.assertNotIn("__send", json.dumps(client.tools()))
        for server in servers:
            self.assertIn("Unknown tool", client.call_through("call_tool", f"{server}__send"))
            self.assertEqual(client.call_through("call_tool", f"{server}__peek") == "ran peek", server in "abc")

    def test_a_tool_is_left_out_in_any_case_and_a_name_that_matches_none_is_reported(self) -> None:
        lists = {"case": ["Send"], "pattern": ["SE*"], "slip": ["sned"]}
        servers = {name: stub() | {"excludeTools": tools} for name, tools in lists.items()}
        tools = self.connect("claude-code", servers).tools()
        self.assertEqual([name for name in servers if f"{name}__send" in tools], ["slip"])
        self.assertTrue(all(f"{name}__peek" in tools for name in servers))
        printed = self.command("check", "--config", str(self.home / "servers.json"))
        reported = [line for line in printed.splitlines() if "matches none of its tools" in line]
        self.assertRegex("\n".join(reported), r"^.*slip: `sned`.*$")

    def test_a_rule_under_the_new_name_holds_in_the_index(self) -> None:
        entry = {"command": "mcp-gateway", "excludeTools": ["lab__send"]}
        self.write(".gemini/settings.json", {"mcpServers": {"g": entry}, "tools": {"exclude": ["mcp_g_lab__edit"]}})
        client = self.connect("gemini-cli-mcp-client", {"lab": stub(padding=LARGE)})
        for tool in ["send", "edit"]:
            self.assertIn("Unknown tool", client.call_through("call_tool", f"lab__{tool}"))

    def test_settings_that_cannot_be_read_stop_the_servers(self) -> None:
        self.write(".claude/settings.json", '{"permissions": {"deny": [')
        client = self.connect("claude-code", {"lab": stub()})
        self.assertNotIn("lab__peek", client.tools())
        self.assertIn("settings.json", client.call("server_status"))

    def test_a_server_gets_only_its_own_variables(self) -> None:
        servers = {
            "a": stub() | {"env": {"KEY": "${TOKEN}"}},
            "b": stub(),
            "c": stub() | {"env": {"KEY": "${GONE}"}},
            "d": stub() | {"env": {"KEY": "${UNFILLED}"}},
        }
        client = self.connect("claude-code", servers, TOKEN="sesame", UNFILLED="${UNFILLED}")
        own, other = (json.loads(client.call(f"{name}__environment"))["variables"] for name in "ab")
        self.assertEqual((own["KEY"], "TOKEN" in own, other["HOME"]), ("sesame", False, str(self.home)))
        self.assertNotIn("sesame", other.values())
        self.assertEqual(client.tools()["server_status"]["title"], "Not connected: c, d")
        self.assertRegex(client.call("server_status"), "GONE is not set.*UNFILLED is not set")

    def test_a_policys_confirm_needs_a_person(self) -> None:
        client = self.connect("opencode", {"lab": stub()}, policy=CONFIRM)
        self.assertIn('narrow the policy\'s rule "ask-first"', client.call("lab__send"))

    def test_allowing_for_good_withdraws_the_other_questions(self) -> None:
        client = self.connect("claude-code", {"lab": stub()}, policy=CONFIRM, answers={"elicitation/create": None})
        calls = [client.start("tools/call", name="lab__send", arguments={"note": note}) for note in "abc"]
        first, *others = [client.take("elicitation/create") for _ in calls]
        content = {"allow": "This tool with any arguments, from now on"}
        client.send(id=first["id"], result={"action": "accept", "content": content})
        self.assertEqual([said(client.take(None, call)["result"]) for call in calls], 3 * ["ran send"])
        withdrawn = {client.take("notifications/cancelled")["params"]["requestId"] for _ in others}
        self.assertEqual(withdrawn, {question["id"] for question in others})

    def test_codex_gets_its_tools_without_waiting_and_reaches_a_late_server(self) -> None:
        servers = {"never": stub(delay=10 * PATIENCE), "late": stub(delay=2), "gone": {"command": "false"}}
        client = self.connect("codex-mcp-client", servers, flags=[])
        tools = client.tools()
        self.assertEqual(tools["server_status"]["title"], "Not connected: gone, late, never")
        client.take("notifications/tools/list_changed")
        while "late__peek" not in client.tools():
            client.take("notifications/tools/list_changed")
        self.assertIn("call_tool", tools)
        self.assertEqual(client.call_through("call_tool", "late__peek"), "ran peek")
        self.assertRegex(client.call("server_status"), '"gone" is down.*"never" is still starting')

        # In the next run, the late server's tools are remembered.
        again = self.connect("codex-mcp-client", {"late": servers["late"]}, flags=[])
        self.assertIn("late__peek", again.tools())
        self.assertEqual(again.call("late__peek"), "ran peek")

    def test_check_tells_each_client_the_truth(self) -> None:
        config = str(self.write("servers.json", {"mcpServers": {"lab": stub(padding=4 * LARGE)}}))
        for client, saves in [("claude-code", False), ("codex", False), ("gemini", True), ("opencode", True)]:
            report = self.command("check", "--config", config, "--client", client)
            before, after = map(int, re.findall(r"(?:Before|After): .* (\d+) tokens", report))
            self.assertEqual((5 * after < before, "only the policy" in report), (saves, not saves), report)

    def test_audit_reports_on_the_events(self) -> None:
        events, page = str(self.home / "events.jsonl"), self.home / "audit.html"
        self.connect("claude-code", {"lab": stub()}, [*WAIT, "--events", events]).call("lab__peek")
        options = ["--config", str(self.home / "servers.json"), "--events", events, "--html", str(page)]
        tools = json.loads(self.command("audit", *options, "--json"))["tools"]
        self.assertEqual({tool["id"]: tool["calls"] for tool in tools if tool["calls"]}, {"lab/peek": 1})
        self.assertIn("lab/wipe", page.read_text())

        self.command("audit", *options, "--write-policy", str(self.home / "smaller.json"))
        smaller = json.loads((self.home / "smaller.json").read_text())
        client = self.connect("claude-code", {"lab": stub()}, policy=smaller)
        self.assertEqual((list(client.tools()), client.call("lab__peek")), (["lab__peek"], "ran peek"))
        self.assertNotIn("find_tools", client.call("lab__wipe"))
