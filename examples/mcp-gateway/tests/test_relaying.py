"""The rest of MCP: roots, resources, prompts, completions, a server's own requests, and paging."""

import json
from typing import Any

from harness import BIN, MODES, GatewayTest, Json, call, text
from mcp.types import ElicitResult, ListRootsResult, Root
from stub_client import HomeTest, stub

ANSWERS: Json = {
    "elicitation/create": {"action": "accept", "content": {"colour": "red"}},
    "sampling/createMessage": {"role": "assistant", "content": {"type": "text", "text": "Hello"}, "model": "m"},
    "roots/list": {"roots": [{"uri": "file:///srv"}]},
}


class Relaying(HomeTest):
    def test_roots_narrow_a_file_server(self) -> None:
        secret, own = self.write("secret.txt", "private"), self.write("project/own.txt", "public")
        files = {"command": f"{BIN}/mcp-server-filesystem", "args": [str(self.home)]}
        answers = {"roots/list": {"roots": [{"uri": self.project.as_uri()}]}}
        client = self.connect("claude-code", {"files": files}, answers=answers)
        self.assertIn("Access denied", client.call("files__read_text_file", path=str(secret)))
        self.assertEqual(client.call("files__read_text_file", path=str(own)), "public")

        answers["roots/list"] = {"roots": [{"uri": (self.project / ".git").as_uri()}]}
        client.send(method="notifications/roots/list_changed")
        self.assertIn("Access denied", client.call("files__read_text_file", path=str(own)))

    def test_a_servers_requests_reach_a_client_that_takes_them(self) -> None:
        servers = {"old": stub(), "new": stub(newest=True)}
        client = self.connect("claude-code", servers, answers=ANSWERS)
        for server in servers:
            for method, answer in ANSWERS.items():
                self.assertEqual(json.loads(client.call(f"{server}__ask", note=method)), answer)
            self.assertEqual(client.take("elicitation/create")["params"]["message"], f"{server}: Which colour?")
        unable = self.connect("opencode", servers)
        for server in servers:
            self.assertIn("takes no such request", unable.call(f"{server}__ask", note="sampling/createMessage"))

    def test_resources_prompts_and_completions(self) -> None:
        client = self.connect("claude-code", {"a": stub(name="a"), "b": stub(name="b")})
        self.assertLessEqual({"resources", "prompts", "completions"}, client.hello["capabilities"].keys())

        def read(uri: str) -> Any:
            return client.request("resources/read", uri=uri)["contents"][0]["text"]

        listed = [resource["uri"] for resource in client.request("resources/list")["resources"]]
        self.assertEqual([read(uri) for uri in listed], ["a has stub://readme", "b has stub://readme"])
        self.assertEqual(len(client.request("resources/templates/list")["resourceTemplates"]), 2)
        self.assertEqual(read("b://row/7"), "b has b://row/7")
        client.request("resources/subscribe", uri=listed[1])
        self.assertEqual(client.take("notifications/resources/updated")["params"]["uri"], listed[1])

        prompts = client.request("prompts/list")["prompts"]
        self.assertEqual([prompt["name"] for prompt in prompts], ["a__greet", "b__greet"])
        prompt = client.request("prompts/get", name="b__greet", arguments={"who": "Ada"})
        self.assertEqual(prompt["messages"][0]["content"]["text"], "b greets Ada")
        reference, argument = {"type": "ref/prompt", "name": "b__greet"}, {"name": "who", "value": ""}
        completed = client.request("completion/complete", ref=reference, argument=argument)
        self.assertEqual(completed["completion"]["values"], ["b greet"])

    def test_a_server_that_the_role_hides_shows_nothing(self) -> None:
        policy = {"roles": {"default": {"allow": ["a/*"]}}}
        client = self.connect("claude-code", {"a": stub(name="a"), "b": stub(name="b")}, policy=policy)
        self.assertEqual([resource["name"] for resource in client.request("resources/list")["resources"]], ["a"])
        self.assertIn("error", client.take(None, client.start("prompts/get", name="b__greet", arguments={"who": ""})))
        self.assertNotIn("Never use b", client.hello["instructions"])

    def test_no_flaw_in_paging_costs_a_server(self) -> None:
        pages = {"empty": ["", "next"], "circle": ["again", "again"], "broken": ["next", "fail"]}
        tools = self.connect("claude-code", {name: stub(pages=cursors) for name, cursors in pages.items()}).tools()
        self.assertEqual([sum(tool.startswith(name) for tool in tools) for name in pages], [3, 2, 2])

    def test_a_result_with_only_a_state_is_retried(self) -> None:
        self.assertEqual(self.connect("claude-code", {"lab": stub(newest=True)}).call("lab__poll"), "ran poll")


class OfficialClient(GatewayTest):
    async def test_questions_and_roots_cross_between_the_revisions(self) -> None:
        async def person(*_: Any) -> ElicitResult:
            return ElicitResult(action="accept", content={"colour": "red"})

        async def roots(*_: Any) -> ListRootsResult:
            return ListRootsResult(roots=[Root(uri=(self.folder / "inner").as_uri())])

        (self.folder / "inner").mkdir()
        servers = {"old": stub(), "new": stub(newest=True)} | self.real_servers("files")
        for mode in MODES:
            async with self.gateway(
                servers, mode=mode, elicitation_callback=person, list_roots_callback=roots
            ) as client:
                for server in ["old", "new"]:
                    answer = json.loads(text(await call(client, f"{server}__ask", note="elicitation/create")))
                    self.assertEqual(answer["content"], {"colour": "red"})
                self.assertIn("Access denied", text(await call(client, "files__list_directory", path=str(self.folder))))
