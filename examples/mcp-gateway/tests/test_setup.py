"""`mcp-gateway setup`, for each client's files."""

import json
import stat
import tomllib
from pathlib import Path
from typing import Any

from harness import GATEWAY, PATIENCE, Json
from stub_client import HomeTest, StubClient, stub

OPENCODE = ".config/opencode/opencode.json"
LOCAL = {"type": "local", "command": [stub()["command"], *stub()["args"]]}
TOML = "".join(f"{key} = {json.dumps(value)}\n" for key, value in stub().items())


def load(file: Path) -> Any:
    text = file.read_text(encoding="utf-8-sig")
    return tomllib.loads(text) if file.suffix == ".toml" else json.loads(text)


class Setup(HomeTest):
    def files(self) -> dict[Path, bytes]:
        paths = [path for path in self.home.rglob("*") if path.is_file()]
        return {path: path.read_bytes() for path in paths if path.name != "log" and path.parent.name != "cache"}

    def start(self, entry: Json, answers: Json | None = None, **env: str) -> StubClient:
        command = entry["command"] if "args" not in entry else [entry["command"], *entry["args"]]
        return self.launch([*command, "--startup-wait", str(PATIENCE), "--tools", "real"], "any", answers, **env)

    def assert_offers(self, entry: Json, offered: list[str], hidden: list[str]) -> None:
        client = self.start(entry)
        self.assertEqual([name for name in offered + hidden if name in client.tools()], offered)
        self.assertEqual([name for name in offered + hidden if client.call(name).startswith("ran ")], offered)

    def test_every_client_is_set_up_once_and_undone_exactly(self) -> None:
        def commented(key: str, entry: Json) -> str:
            return (
                f'// mine\n{{\n\t"theme": 1.10, /* dark */\n\t"{key}": {{\n\t\t"lab": {json.dumps(entry)},\n\t}},\n}}'
            )

        entry = stub() | {"env": {"API_KEY": "hunter2-abc"}}
        for client, path, text in [
            ("claude-code", ".claude.json", commented("mcpServers", entry)),
            ("claude-desktop", ".config/Claude/claude_desktop_config.json", commented("mcpServers", entry)),
            ("codex", ".codex/config.toml", f"# mine\ntheme = 1.10 # dark\n[mcp_servers.lab]\n{TOML}"),
            ("cursor", "project/.cursor/mcp.json", commented("mcpServers", entry)),
            ("gemini", ".gemini/settings.json", commented("mcpServers", entry)),
            ("opencode", "project/opencode.jsonc", commented("mcp", LOCAL)),
            ("vscode", "project/.vscode/mcp.json", commented("servers", entry)),
        ]:
            for saved in [text, "\ufeff" + text.replace("\n", "\r\n")]:
                with self.subTest(client=client, saved=saved[:9]):
                    file = self.write(path, saved)
                    file.chmod(0o640)
                    before = self.files()
                    self.assertIn("--client", self.command("setup", client, "--dry-run"))
                    self.assertEqual(self.files(), before)

                    self.assertNotIn("hunter2", self.command("setup", client))
                    after, changed = self.files(), file.read_bytes().decode()
                    self.assertTrue(changed.startswith(saved[: saved.index("dark")]), changed)
                    self.assertEqual(changed.count("\r\n"), changed.count("\n") if "\r" in saved else 0)
                    self.assertEqual(("stub_server" in changed, GATEWAY in changed), (False, True))
                    self.assertEqual(stat.S_IMODE(file.stat().st_mode), 0o640)
                    self.assertEqual({stat.S_IMODE(new.stat().st_mode) for new in after.keys() - before}, {0o600})
                    self.assertIn("lab: 9 tools", self.command("check", "--client", client))

                    self.assertIn("Nothing to change", self.command("setup", client))
                    self.assertEqual(self.files(), after)
                    self.command("setup", client, "--undo")
                    self.assertEqual(self.files(), before)

    def test_an_entry_behind_the_gateway_is_not_replaced(self) -> None:
        file = self.write(".cursor/mcp.json", {"mcpServers": {"lab": stub() | {"disabledTools": ["send"]}}})
        self.command("setup", "cursor")
        self.write(".cursor/mcp.json", {"mcpServers": load(file)["mcpServers"] | {"lab": stub()}})
        before = self.files()
        self.assertIn("has another entry of that name", self.command("setup", "cursor"))
        self.assertEqual(self.files(), before)

    def test_check_reads_the_entrys_policy_and_a_misspelt_restriction_stops_its_server(self) -> None:
        file = self.write(".cursor/mcp.json", {"mcpServers": {"lab": stub(), "other": stub()}})
        self.command("setup", "cursor")
        policy = self.write("policy.json", {"call_rules": [{"name": "no", "tools": ["lab/sned"], "then": "refuse"}]})
        entry = load(file)["mcpServers"]["gateway"]
        entry["args"] += ["--policy", str(policy)]
        self.write(".cursor/mcp.json", {"mcpServers": {"gateway": entry}})
        self.assertIn("write `lab/send`", self.command("check", "--client", "cursor", status=1))
        self.assert_offers(entry, ["other__send"], ["lab__send"])

    def test_rules_for_a_like_server_or_a_tool_that_is_off_are_not_misspelt(self) -> None:
        self.write("pair.json", {"mcpServers": {"mysql": stub(), "mssql": stub() | {"disabledTools": ["send"]}}})
        rule = {"name": "no", "tools": ["mysql/send", "mssql/send"], "then": "refuse"}
        policy = self.write("policy.json", {"call_rules": [rule]})
        report = self.command("check", "--config", str(self.home / "pair.json"), "--policy", str(policy))
        self.assertIn("mysql: 9 tools", report)
        self.assertIn("mssql: 8 tools", report)

    def test_undo_keeps_later_changes_and_a_new_server_joins(self) -> None:
        state = self.write(".claude.json", {"starts": 1, "mcpServers": {"a": stub()}})
        settings = self.write(".claude/settings.json", {"permissions": {"allow": ["mcp__a"]}})
        self.command("setup", "claude-code")
        self.write(".claude.json", {"starts": 2, "mcpServers": load(state)["mcpServers"] | {"b": stub()}})
        self.write(".claude/settings.json", load(settings) | {"theme": "dark"})
        self.command("setup", "claude-code")
        self.assertEqual(list(load(state)["mcpServers"]), ["gateway"])
        self.assert_offers(load(state)["mcpServers"]["gateway"], ["a__peek", "b__peek"], [])
        self.command("setup", "claude-code", "--undo")
        self.assertEqual(load(state), {"starts": 2, "mcpServers": {"a": stub(), "b": stub()}})
        self.assertEqual(load(settings), {"permissions": {"allow": ["mcp__a"]}, "theme": "dark"})

    def test_claude_code(self) -> None:
        own = {"mcpServers": {"mine": stub()}, "enabledMcpjsonServers": ["lab", "hooked"]}
        state = self.write(".claude.json", {"mcpServers": {"everywhere": stub()}, "projects": {str(self.project): own}})
        shared = self.write("project/.mcp.json", {"mcpServers": {name: stub() for name in ["lab", "new", "hooked"]}})
        permissions = {"allow": ["mcp__lab", "mcp__mine__peek"], "deny": ["mcp__lab__send"], "ask": ["mcp__lab__edit"]}
        hooks = {"PreToolUse": [{"matcher": "Bash|mcp__hooked__wi.*"}, {"matcher": "mcp__.*"}]}
        settings = self.write("project/.claude/settings.json", {"permissions": permissions, "hooks": hooks})
        printed = self.command("setup", "claude-code")
        self.assertRegex(printed, "new stays .* not approved")
        self.assertRegex(printed, "hooked stays .* cannot honour")
        self.assertEqual(list(load(shared)["mcpServers"]), ["new", "hooked", "project"])
        self.assertIn("project", load(state)["projects"][str(self.project)]["enabledMcpjsonServers"])
        carried = load(settings)["permissions"]["allow"][2:]
        self.assertEqual(carried, ["mcp__project__lab__*", "mcp__local__mine__peek"])

        gateway = load(shared)["mcpServers"]["project"]
        self.assert_offers(gateway, ["lab__wipe"], ["lab__send"])
        self.assertIn("declined", self.start(gateway, {"elicitation/create": {"action": "decline"}}).call("lab__edit"))

        # Settings that come later, or in another project, hold too.
        gateway = load(state)["mcpServers"]["gateway"]
        self.write("project/.claude/settings.local.json", {"permissions": {"deny": ["mcp__*__wipe"]}})
        self.assert_offers(gateway, ["everywhere__peek"], ["everywhere__wipe"])
        self.write(".claude.json", {"projects": {str(self.project): {"disabledMcpServers": ["everywhere"]}}})
        self.assert_offers(gateway, [], ["everywhere__peek"])

    def test_codex(self) -> None:
        file = self.write(
            ".codex/config.toml",
            f"[mcp_servers.lab]\n{TOML}disabled_tools = ['send']\nenv_vars = ['TOKEN']\ntool_timeout_sec = 900\n"
            "tools.wipe.approval_mode = 'approve'\n"
            f"[mcp_servers.trusted]\n{TOML}default_tools_approval_mode = 'approve'\ntools.wipe.approval_mode = 'prompt'\n"
            f"[mcp_servers.off]\n{TOML}enabled = false\n"
            f"[mcp_servers.odd]\n{TOML}environment_id = 'remote'\n",
        )
        self.assertRegex(self.command("setup", "codex"), "odd stays .* `environment_id`")
        entries = load(file)["mcp_servers"]
        self.assertEqual(sorted(entries), ["gateway", "gateway2", "odd", "off"])
        first, trusted = entries["gateway"], entries["gateway2"]
        self.assertEqual((first["env_vars"], first["tool_timeout_sec"]), (["TOKEN", "CODEX_HOME"], 900))
        self.assertEqual(first["tools"], {"lab__wipe": {"approval_mode": "approve"}})
        self.assertEqual([entry.get("default_tools_approval_mode") for entry in (first, trusted)], [None, "approve"])
        self.assert_offers(first, ["lab__peek"], ["lab__send", "trusted__peek"])
        self.assertIn("needs a person", self.start(trusted).call("trusted__wipe"))

    def test_gemini(self) -> None:
        servers = {name: stub() for name in ["lab", "asks", "unlisted", "off"]}
        servers["lab"] |= {"excludeTools": ["send"], "env": {"KEY": "$TOKEN"}, "trust": True}
        allowed = {"allowed": ["lab", "asks", "off"]}
        file = self.write(
            ".gemini/settings.json", {"mcpServers": servers, "mcp": allowed, "tools": {"exclude": ["edit"]}}
        )
        self.write(".gemini/mcp-server-enablement.json", {"off": {"enabled": False}})
        rule = "[[rule]]\nmcpName = '{}'\ntoolName = ['wipe']\ndecision = '{}'\npriority = 1\n"
        self.write(".gemini/policies/own.toml", rule.format("lab", "deny") + rule.format("asks", "ask_user"))
        self.command("setup", "gemini")
        self.assertEqual(list(load(file)["mcpServers"]), ["asks", "unlisted", "off", "gateway"])
        gateway = load(file)["mcpServers"]["gateway"]
        self.assertEqual((gateway["env"], gateway["trust"]), ({"TOKEN": "$TOKEN"}, True))
        self.assertIn("gateway", load(file)["mcp"]["allowed"])
        self.env["TOKEN"] = "sesame"
        self.assert_offers(gateway, ["lab__peek"], ["lab__send", "lab__edit", "lab__wipe"])

    def test_opencode(self) -> None:
        permission = {"lab_*": "deny", "lab_peek": "allow", "asks_wipe": "ask", "bash": {"rm *": "ask"}}
        servers = dict.fromkeys(["lab", "shop", "asks", "planned"], LOCAL)
        file = self.write(OPENCODE, {"mcp": servers, "permission": permission, "tools": {"shop_send": False}})
        self.write("project/.opencode/agents/plan.md", "---\ntools:\n  write: false\n  planned_*: false\n---\nPlan.")
        self.command("setup", "opencode")
        self.assertEqual(list(load(file)["mcp"]), ["asks", "planned", "gateway"])
        self.assert_offers(load(file)["mcp"]["gateway"], ["lab__peek", "shop__wipe"], ["lab__wipe", "shop__send"])

    def test_an_editor_passes_on_what_only_it_knows(self) -> None:
        self.write("project/.env", "FROM_FILE=yes\n")
        entry = stub() | {"envFile": "${workspaceFolder}/.env", "env": {"KEY": "${input:key}", "OTHER": "${env:TOKEN}"}}
        entry["args"] = [*entry["args"], "${userHome}/notes"]
        file = self.write("project/.vscode/mcp.json", {"inputs": [{"id": "key"}], "servers": {"lab": entry}})
        self.assertIn("Warning", self.command("setup", "vscode"))
        gateway = load(file)["servers"]["project"]
        known = {"input:key": "typed", "env:TOKEN": "set", "workspaceFolder": self.project, "userHome": self.home}
        env = {name: str(known[value[2:-1]]) for name, value in gateway["env"].items()}
        seen = json.loads(self.start(gateway, None, **env).call("lab__environment"))
        self.assertEqual([seen["variables"][name] for name in ["KEY", "OTHER", "FROM_FILE"]], ["typed", "set", "yes"])
        self.assertEqual(seen["arguments"], [f"{self.home}/notes"])

    def test_what_cannot_move_stays_with_a_reason(self) -> None:
        servers = {"kept": stub(), "twice": stub(), "old": {"type": "sse", "url": "http://127.0.0.1:1/events"}}
        self.write(".cursor/mcp.json", {"mcpServers": servers})
        self.write("project/.cursor/mcp.json", {"mcpServers": {"twice": stub()}})
        before = self.files()
        printed = self.command("setup", "cursor", "--keep", "kept")
        for reason in ["kept stays .* --keep", "twice stays .* of that name too", "old stays .* retired"]:
            self.assertRegex(printed, reason)
        self.assertEqual(self.files(), before)
        self.assertIn("no such server", self.command("setup", "cursor", "--keep", "kpet", status=1))

    def test_a_file_with_a_mistake_is_left_alone(self) -> None:
        entry = json.dumps(stub())
        for text, cause in [
            ('{"mcpServers": {"a": ', "settings.json"),
            ('{"mcpServers": []}', "must be an object"),
            (f'{{"mcpServers": {{"a": {entry}, "a": {entry}}}}}', "`a` twice"),
            (f'{{"mcpServers": {{"a": {entry}}}, "tools": {{"exclude": [1]}}}}', "`tools.exclude`"),
            ("{}", "has no servers"),
        ]:
            self.write(".gemini/settings.json", text)
            before = self.files()
            self.assertIn(cause, self.command("setup", "gemini", status=1))
            self.assertEqual(self.files(), before)
