// An MCP server over stdio that misbehaves on request. Its environment sets it up:
//   WAIT_FOR    it answers nothing until this file exists
//   NEWEST      it speaks only the revision of 2026-07-28
//   CATALOGUE   it lists the tools in this JSON file instead of its own
//   STUBBORN    it ignores SIGTERM and the end of its input
import { existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const { WAIT_FOR, NEWEST, CATALOGUE, STUBBORN } = process.env;
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const text = (value) => ({ content: [{ type: "text", text: String(value) }] });
const cancelled = [];
let subscription;

const tools = {
  echo: (call) => text(JSON.stringify(call)),
  pid: () => text(process.pid),
  picture: () => ({
    content: [
      { type: "image", mimeType: "image/png", data: "iVBORw0KGgo=" },
      { type: "audio", mimeType: "audio/wav", data: "UklGRg==" },
      { type: "resource", resource: { uri: "lab://note", text: "A note." } },
    ],
    structuredContent: { width: 1 },
    _meta: { "lab/run": 7 },
  }),
  half_emoji: () => text("😀".slice(0, 1)),
  fail: () => ({ ...text("The sample is missing."), isError: true }),
  reject: () => {
    throw { code: -32050, message: "Out of reagent.", data: { left: 0 } };
  },
  count: ({ _meta: { progressToken } }) => {
    for (let progress = 1; progress <= 20; progress++) {
      send({ method: "notifications/progress", params: { progressToken, progress, total: 20, message: "counting" } });
    }
    return text("counted");
  },
  wait: ({ _meta: { progressToken } }) => {
    send({ method: "notifications/progress", params: { progressToken, progress: 0 } });
  },
  cancellations: () => text(cancelled.length),
  hang: () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
  crash: () => process.exit(1),
  upgrade: () => {
    tools.teleport = () => text("teleported");
    const params = NEWEST && { _meta: { "io.modelcontextprotocol/subscriptionId": subscription } };
    send({ method: "notifications/tools/list_changed", params });
    return text("upgraded");
  },
};

const capabilities = { tools: { listChanged: true } };
const definition = (name) => ({ name, inputSchema: { type: "object", properties: { note: { type: "string" } } } });
const methods = {
  "tools/list": () => ({
    tools: CATALOGUE ? JSON.parse(readFileSync(CATALOGUE)) : [...Object.keys(tools).map(definition), { name: 7 }],
  }),
  "tools/call": (call) => (tools[call.name] ?? tools.echo)(call),
  "notifications/cancelled": ({ requestId }) => void cancelled.push(requestId),
};
if (NEWEST) {
  methods["server/discover"] = () => ({ supportedVersions: ["2026-07-28"], capabilities, ttlMs: 0, cacheScope: "private" });
  methods["subscriptions/listen"] = ({ notifications }, id) => {
    subscription = id;
    const _meta = { "io.modelcontextprotocol/subscriptionId": id };
    send({ method: "notifications/subscriptions/acknowledged", params: { notifications, _meta } });
  };
} else {
  methods.initialize = () => ({ protocolVersion: "2024-11-05", capabilities, serverInfo: { name: "lab", version: "1" } });
}

if (STUBBORN) {
  process.on("SIGTERM", () => {});
  setInterval(() => {}, 1000);
}
console.log("This line is not JSON.");
console.error(`starting with ${process.env.LAB_KEY} and ${process.argv.slice(2)}`);
while (WAIT_FOR && !existsSync(WAIT_FOR)) await sleep(20);

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  try {
    if (!(method in methods)) throw { code: -32601, message: "no such method" };
    const result = methods[method](params, id);
    if (result) send({ id, result: NEWEST ? { resultType: "complete", ...result } : result });
  } catch (error) {
    if (id !== undefined) send({ id, error });
  }
}
