// An MCP server that lists one tool a page, gains a tool when `upgrade` is called, and exits on `crash`.
import { createInterface } from "node:readline";

const names = ["crash", "upgrade"];
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));

const methods = {
  initialize: () => ({
    protocolVersion: "2025-11-25",
    capabilities: { tools: { listChanged: true } },
    serverInfo: { name: "changing", version: "1" },
  }),
  "tools/list": (params) => {
    const page = Number(params?.cursor ?? 0);
    return {
      tools: [{ name: names[page], inputSchema: { type: "object" }, annotations: { readOnlyHint: true } }],
      nextCursor: page + 1 < names.length ? String(page + 1) : undefined,
    };
  },
  "tools/call": ({ name }) => {
    if (name === "crash") process.exit(1);
    if (name === "upgrade") {
      names.push("teleport");
      send({ method: "notifications/tools/list_changed" });
    }
    return { content: [{ type: "text", text: `${name} ran` }] };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  const error = { code: -32601, message: "no such method" };
  send(method in methods ? { id, result: methods[method](params) } : { id, error });
}
