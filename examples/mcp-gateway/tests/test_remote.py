"""Remote servers: forgotten sessions, and signing in."""

import base64
import fcntl
import hashlib
import json
import shutil
import socket
import stat
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from harness import PATIENCE, Json
from stub_client import HomeTest, said


class Remote(ThreadingHTTPServer):
    """An MCP server and its authorization server, on loopback."""

    def __init__(self, needs_token: bool) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.base, self.needs_token = f"http://127.0.0.1:{self.server_port}", needs_token
        # Raising these forgets the session, and ends the access token.
        self.session, self.token = 0, 0
        self.status_when_forgotten, self.challenge = 400, ""
        self.grants: list[str] = []
        # Requests with a stale token are turned down only once they have all arrived.
        self.stale_requests = threading.Barrier(1)
        # Set when the tokens have been replaced, which the answer then takes this many seconds to say.
        self.has_given_token, self.token_delay = threading.Event(), 0
        # A call first gets a state to send back, and only then the refusal.
        self.starts_work = False
        # The status, body and headers with which every call of a tool is turned down.
        self.refusal: tuple[int, Any, dict[str, str]] | None = None


class Handler(BaseHTTPRequestHandler):
    server: Remote

    def log_message(self, *_: Any) -> None:
        pass

    def reply(self, status: int, body: Any = None, **headers: str) -> None:
        content = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content_type": "application/json", "content_length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)

    def do_DELETE(self) -> None:
        self.reply(405)

    def do_GET(self) -> None:
        base, url = self.server.base, urlsplit(self.path)
        if url.path.startswith("/.well-known/oauth-protected-resource"):
            self.reply(200, {"resource": f"{base}/mcp", "authorization_servers": [base]})
        elif url.path == "/.well-known/oauth-authorization-server":
            metadata: Json = {
                f"{name}_endpoint": f"{base}/{name}" for name in ["authorization", "token", "registration"]
            }
            supported = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            self.reply(200, metadata | supported | {"issuer": base})
        elif url.path == "/authorization":
            query = dict(parse_qsl(url.query))
            self.server.challenge = query["code_challenge"]
            self.reply(302, location=f"{query['redirect_uri']}?{urlencode({'code': 'c', 'state': query['state']})}")
        else:
            self.reply(405)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path == "/registration":
            self.reply(201, json.loads(body) | {"client_id": "registered"})
        elif self.path == "/token":
            self.give_token(dict(parse_qsl(body)))
        elif self.server.needs_token and self.headers["authorization"] != f"Bearer access-{self.server.token}":
            self.server.stale_requests.wait(PATIENCE)
            metadata = f"{self.server.base}/.well-known/oauth-protected-resource"
            self.reply(401, www_authenticate=f'Bearer resource_metadata="{metadata}"')
        else:
            self.serve(json.loads(body))

    def give_token(self, form: dict[str, str]) -> None:
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        is_verified = base64.urlsafe_b64encode(digest).decode().rstrip("=") == self.server.challenge
        if not is_verified and form.get("refresh_token") != f"refresh-{len(self.server.grants)}":
            return self.reply(400, {"error": "invalid_grant"})
        self.server.grants.append(form["grant_type"])
        tokens = {"access_token": f"access-{self.server.token}", "refresh_token": f"refresh-{len(self.server.grants)}"}
        self.server.has_given_token.set()
        time.sleep(self.server.token_delay)
        self.reply(200, tokens | {"token_type": "Bearer", "expires_in": 3600})

    def serve(self, request: Json) -> None:
        session = str(self.server.session)
        if request["method"] != "initialize" and self.headers["mcp-session-id"] != session:
            error = {"code": -32000, "message": "No valid session"}
            return self.reply(self.server.status_when_forgotten, {"jsonrpc": "2.0", "id": None, "error": error})
        if "id" not in request:
            return self.reply(202)
        if self.server.refusal and request["method"] == "tools/call":
            if self.server.starts_work and "requestState" not in request["params"]:
                started = {"resultType": "input_required", "requestState": "half done"}
                return self.reply(200, {"jsonrpc": "2.0", "id": request["id"], "result": started})
            status, body, headers = self.server.refusal
            return self.reply(status, body, **headers)
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "remote", "version": "1"}}
        result = {
            "initialize": about | {"protocolVersion": "2025-11-25"},
            "tools/list": {"tools": [{"name": "peek", "inputSchema": {"type": "object"}}]},
        }.get(request["method"], {"content": [{"type": "text", "text": "ran peek"}]})
        self.reply(200, {"jsonrpc": "2.0", "id": request["id"], "result": result}, mcp_session_id=session)


class RemoteServers(HomeTest):
    def remote(self, needs_token: bool) -> tuple[Remote, Json]:
        remote = self.enterContext(Remote(needs_token))
        threading.Thread(target=remote.serve_forever, daemon=True).start()
        self.addCleanup(remote.shutdown)
        return remote, {"far": {"url": f"{remote.base}/mcp"}}

    def test_a_forgotten_session_fails_one_call_and_the_next_works(self) -> None:
        remote, servers = self.remote(needs_token=False)
        client = self.connect("claude-code", servers)
        for remote.status_when_forgotten in [400, 503]:
            self.assertEqual(client.call("far__peek"), "ran peek")
            remote.session += 1
            self.assertIn("gave no result", client.call("far__peek"))
        self.assertEqual(client.call("far__peek"), "ran peek")

    def test_only_a_call_that_lacked_authorization_is_said_not_to_have_run(self) -> None:
        remote, servers = self.remote(needs_token=False)
        client = self.connect("claude-code", servers)
        lacks_scope = {"www_authenticate": 'Bearer error="insufficient_scope", scope="write"'}
        upstream = {"code": -32603, "message": "HTTP 401 from upstream"}
        cases: list[tuple[tuple[int, Any, dict[str, str]], str]] = [
            ((403, None, lacks_scope), "did not run the call: it asks for a further scope"),
            ((401, None, {"www_authenticate": "Bearer"}), "did not run the call: it asks for authorization"),
            ((401, None, {}), "did not run the call: it asks for authorization"),
            ((424, "a later step got HTTP 401", {}), "may still have taken effect"),
            ((200, {"jsonrpc": "2.0", "id": None, "error": upstream}, {}), "may still have taken effect"),
        ]
        for remote.refusal, expected in cases:
            self.assertIn(expected, client.call("far__peek"))
        remote.refusal, remote.starts_work = cases[1][0], True
        self.assertRegex(client.call("far__peek"), "asks for authorization.*may still have taken effect")

    def test_a_failure_to_connect_or_sign_in_names_its_cause(self) -> None:
        _, servers = self.remote(needs_token=True)
        # Bound but not listening, so that the port is this test's own and refuses connections.
        closed = self.enterContext(socket.socket())
        closed.bind(("127.0.0.1", 0))
        servers = {
            "closed": {"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"},
            "off": servers["far"] | {"oauth": False},
            "keyed": servers["far"] | {"headers": {"Authorization": "Bearer stale"}},
        }
        config = ["--config", str(self.write("servers.json", {"mcpServers": servers}))]
        printed = self.command("check", *config, status=1)
        for line in ["closed: .*Connection refused", "off: .*`oauth` off", "keyed: .*Authorization header"]:
            self.assertRegex(printed, line)
            self.assertRegex(self.command("login", line.split(":")[0], *config, status=1), line)
        self.assertNotRegex(printed, "rmcp|warning")
        self.assertIn("is named far: closed, keyed, off", self.command("login", "far", *config, status=1))
        self.assertIn("has moved no server", self.command("login", status=1))

    def test_signs_in_and_refreshes(self) -> None:
        remote, servers = self.remote(needs_token=True)
        self.assertIn("mcp-gateway login far", self.connect("claude-code", servers).call("server_status"))

        self.use_browser()
        login = ["login", "--config", str(self.home / "servers.json")]
        printed = self.command(*login)
        self.assertIn("far: signed in", printed)
        self.assertIn("needs no sign-in", self.command(*login))
        (tokens,) = (self.home / ".config/mcp-gateway/tokens").glob("*.json")

        client = self.connect("claude-code", servers)
        self.assertEqual(client.call("far__peek"), "ran peek")
        remote.token += 1
        self.assertEqual(client.call("far__peek"), "ran peek")
        self.assertEqual(remote.grants, ["authorization_code", "refresh_token"])
        self.assertIn("refresh-2", tokens.read_text())
        self.assertEqual([stat.S_IMODE(path.stat().st_mode) for path in (tokens, tokens.parent)], [0o600, 0o700])
        self.assertNotRegex(printed + (self.home / "log").read_text(), r"(access|refresh)-\d")

    def test_gateways_that_are_turned_down_together_refresh_once(self) -> None:
        remote, servers = self.remote(needs_token=True)
        self.use_browser()
        self.command("login", "--config", str(self.write("servers.json", {"mcpServers": servers})))
        clients = [self.connect("claude-code", servers) for _ in range(2)]
        self.assertEqual([client.call("far__peek") for client in clients], ["ran peek"] * 2)

        remote.stale_requests, remote.token = threading.Barrier(len(clients)), remote.token + 1
        calls = [(client, client.start("tools/call", name="far__peek", arguments={})) for client in clients]
        self.assertEqual([said(client.take(None, call)["result"]) for client, call in calls], ["ran peek"] * 2)
        self.assertEqual(remote.grants, ["authorization_code", "refresh_token"])

        remote.stale_requests = threading.Barrier(1)
        shutil.rmtree(self.home / ".config/mcp-gateway/tokens")
        self.assertIn("it asks for authorization", clients[0].call("far__peek"))

    def test_a_valid_token_does_not_wait_for_a_gateway_that_hangs_in_a_refresh(self) -> None:
        _, servers = self.remote(needs_token=True)
        self.use_browser()
        self.command("login", "--config", str(self.write("servers.json", {"mcpServers": servers})))
        (tokens,) = (self.home / ".config/mcp-gateway/tokens").glob("*.json")
        fcntl.flock(self.enterContext(tokens.with_suffix(".lock").open("a")), fcntl.LOCK_EX)
        self.assertEqual(self.connect("claude-code", servers).call("far__peek"), "ran peek")

    def test_the_next_sign_in_asks_for_a_missing_scope_and_the_tokens_stay_meanwhile(self) -> None:
        remote, servers = self.remote(needs_token=True)
        self.use_browser()
        login = ["login", "--config", str(self.write("servers.json", {"mcpServers": servers}))]
        self.command(*login)
        (tokens,) = (self.home / ".config/mcp-gateway/tokens").glob("*.json")
        client, before = self.connect("claude-code", servers), tokens.read_text()
        self.assertEqual(client.call("far__peek"), "ran peek")

        remote.refusal = (403, None, {"www_authenticate": 'Bearer error="insufficient_scope", scope="publish"'})
        self.assertIn("a further scope", client.call("far__peek"))
        self.assertEqual(tokens.read_text(), before)
        self.assertRegex(self.command(*login), "(?s)far: signed in.*&scope=publish&")
        self.assertIn("needs no sign-in", self.command(*login))

    def test_a_gateway_that_is_stopped_in_a_refresh_keeps_the_new_tokens(self) -> None:
        remote, servers = self.remote(needs_token=True)
        self.use_browser()
        self.command("login", "--config", str(self.write("servers.json", {"mcpServers": servers})))
        (tokens,) = (self.home / ".config/mcp-gateway/tokens").glob("*.json")
        client = self.connect("claude-code", servers)
        self.assertEqual(client.call("far__peek"), "ran peek")

        remote.has_given_token, remote.token_delay, remote.token = threading.Event(), 2, remote.token + 1
        client.start("tools/call", name="far__peek", arguments={})
        self.assertTrue(remote.has_given_token.wait(PATIENCE))
        client.gateway.terminate()
        client.gateway.wait(PATIENCE)
        self.assertIn("refresh-2", tokens.read_text())
