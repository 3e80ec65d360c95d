"""The gateway as the client under test in MCP's conformance suite, which gives a server's URL as the last argument.

It stands in for the person in the browser, and for the client in front of the gateway, which fills in a form's defaults.
"""

import json
import os
import sys

from stub_client import HomeTest, said

SIGN_INS = 2

context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
oauth = {key: context[key] for key in ["client_id", "client_secret"] if key in context}
oauth["clientMetadataUrl"] = "https://conformance-test.local/client-metadata.json"
servers = {"far": {"url": sys.argv[-1], "oauth": oauth}}

home = HomeTest()
home.setUp()
home.use_browser()
try:
    for sign_ins in range(SIGN_INS + 1):
        client = home.connect("conformance", servers, answers={"elicitation/create": None})
        told = client.call("server_status")
        for name, tool in client.tools().items():
            call = client.start(
                "tools/call", name=name, arguments=dict.fromkeys(tool["inputSchema"].get("required", []), 2)
            )
            if "elicitation" in name:
                question = client.take("elicitation/create")
                fields = question["params"]["requestedSchema"]["properties"]
                content = {key: field["default"] for key, field in fields.items()}
                client.send(id=question["id"], result={"action": "accept", "content": content})
            told += said(client.take(None, call)["result"])
        client.gateway.terminate()
        print(told)
        if "mcp-gateway login" not in told or sign_ins == SIGN_INS:
            break
        print(home.command("login", "--config", str(home.home / "servers.json")))
finally:
    home.doCleanups()
