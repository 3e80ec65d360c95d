"""An MCP server over stdio with a tool of each risk, resources, prompts, and requests of its own.

Its argument is a JSON object that sets it up:
  delay    seconds before it answers anything
  padding  the number of further tools, which make the catalogue large
  pages    the `nextCursor` of each page of tools, of which each has one tool. "fail" makes the next page an error
  newest   it speaks only the revision of 2026-07-28
"""

import json
import os
import sys
import time
from typing import Any

Json = dict[str, Any]
SETTINGS = json.loads(sys.argv[1])
FORM = {"message": "Which colour?", "requestedSchema": {"type": "object", "properties": {"colour": {"type": "string"}}}}
CAPABILITIES: Json = {"tools": {}, "resources": {"subscribe": True}, "prompts": {}, "completions": {}}


def tool(name: str, meta: Json | None = None, **annotations: bool) -> Json:
    schema = {"type": "object", "properties": {"note": {"type": "string"}}}
    definition = {"name": name, "description": f"Does {name}.", "inputSchema": schema, "annotations": annotations}
    return definition | ({"_meta": meta} if meta else {})


TOOLS = [
    *(tool(name, readOnlyHint=True) for name in ["peek", "environment", "ask", "poll"]),
    tool("edit", destructiveHint=False),
    tool("wipe", destructiveHint=True),
    tool("send"),
    tool("consent", {"anthropic/requiresUserInteraction": True}),
    tool("dump", {"anthropic/maxResultSizeChars": 300_000}, readOnlyHint=True),
    tool("button", {"ui": {"visibility": ["app"]}}),
    *(tool(f"padding_{n}") | {"description": "Pads the list. " * 40} for n in range(SETTINGS.get("padding", 0))),
]
backlog: list[Json] = []


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive() -> Json:
    line = sys.stdin.readline()
    return dict(json.loads(line)) if line else sys.exit()


def text(value: Any) -> Json:
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def ask(method: str, params: Json, call: Json) -> Json:
    if SETTINGS.get("newest"):
        if "inputResponses" in call:
            return text(call["inputResponses"]["it"])
        return {"resultType": "input_required", "inputRequests": {"it": {"method": method, "params": params}}}
    send(id="question", method=method, params=params)
    while (message := receive()).get("id") != "question":
        backlog.append(message)
    return text(message.get("result") or message["error"])


def call_tool(call: Json) -> Json:
    name, note = call["name"], call.get("arguments", {}).get("note")
    if name == "environment":
        return text({"variables": dict(os.environ), "arguments": sys.argv[2:]})
    if name == "ask":
        sampling = {"messages": [{"role": "user", "content": {"type": "text", "text": "Hi"}}], "maxTokens": 5}
        questions: dict[str, Json] = {"elicitation/create": FORM, "sampling/createMessage": sampling}
        return ask(note, questions.get(note, {}), call)
    if name == "poll" and len(state := call.get("requestState", "")) < 3:
        return {"resultType": "input_required", "requestState": state + "."}
    if name == "dump":
        return text("".join(f"row {n} of the dump\n" for n in range(6000))) | {"structuredContent": {"rows": 6000}}
    return text(f"ran {name}")


def list_tools(params: Json) -> Json:
    if not (cursors := SETTINGS.get("pages")):
        return {"tools": TOOLS}
    if params.get("cursor") == "fail":
        raise KeyError
    page = cursors.index(params["cursor"]) + 1 if "cursor" in params else 0
    return {"tools": [TOOLS[page]]} | ({"nextCursor": cursors[page]} if page < len(cursors) else {})


def answer(method: str, params: Json) -> Json:
    name = SETTINGS.get("name", "stub")
    about = {"capabilities": CAPABILITIES, "instructions": f"Never use {name} on Fridays."}
    match method:
        case "initialize" if not SETTINGS.get("newest"):
            return about | {"protocolVersion": "2025-11-25", "serverInfo": {"name": "stub", "version": "1"}}
        case "server/discover":
            return about | {"supportedVersions": ["2026-07-28"], "ttlMs": 0, "cacheScope": "private"}
        case "tools/list":
            return list_tools(params)
        case "tools/call":
            return call_tool(params)
        case "resources/list":
            return {"resources": [{"uri": "stub://readme", "name": name}]}
        case "resources/templates/list":
            return {"resourceTemplates": [{"uriTemplate": f"{name}://row/{{id}}", "name": name}]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"{name} has {params['uri']}"}]}
        case "resources/subscribe":
            send(method="notifications/resources/updated", params={"uri": params["uri"]})
            return {}
        case "prompts/list":
            return {"prompts": [{"name": "greet", "arguments": [{"name": "who"}]}]}
        case "prompts/get":
            content = {"type": "text", "text": f"{name} {params['name']}s {params['arguments']['who']}"}
            return {"messages": [{"role": "user", "content": content}]}
        case "completion/complete":
            return {"completion": {"values": [f"{name} {params['ref']['name']}"]}}
    raise KeyError


time.sleep(SETTINGS.get("delay", 0))
while True:
    request = backlog.pop(0) if backlog else receive()
    if "id" in request and request["method"] != "subscriptions/listen":
        try:
            result = answer(request["method"], request.get("params") or {})
            send(id=request["id"], result={"resultType": "complete"} | result if SETTINGS.get("newest") else result)
        except KeyError:
            send(id=request["id"], error={"code": -32601, "message": "no such method"})
