// Runs before each script. A script that tampers with any of this harms only itself: the host takes
// nothing from it but text, and counts and checks that on its own side.
(enqueue, write) => {
  const { parse, stringify, rawJSON } = JSON;

  BigInt.prototype.toJSON = function () {
    return rawJSON(String(this));
  };
  const parseExactly = (text, reviver) => {
    if (!/\d{16}/.test(text)) return parse(text, reviver);
    return parse(text, function (key, value, context) {
      if (typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context.source)) {
        value = BigInt(context.source);
      }
      return typeof reviver === "function" ? reviver.call(this, key, value, context) : value;
    });
  };
  JSON.parse = parseExactly;

  const plain = (key, value) => {
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Promise) return "[a Promise that was not awaited]";
    return value instanceof Error ? String(value) : value;
  };
  const show = (value) => {
    const isData = typeof value === "object" && !(value instanceof Error);
    return String(isData ? stringify(value, plain) : value).toWellFormed();
  };
  const log = (...values) => write(values.map(show).join(" "));
  globalThis.print = log;
  globalThis.console = { log, info: log, warn: log, error: log, debug: log, dir: log, table: log };

  function sendable(key, value) {
    const given = this[key];
    let fault;
    if (typeof given === "bigint") {
      if (given < -(2n ** 63n) || given >= 2n ** 64n) fault = "does not fit 64 bits; pass a string";
    } else if (typeof value === "number" && !Number.isSafeInteger(value)) {
      const size = Math.abs(value);
      if (!Number.isFinite(value)) fault = "is not a JSON number";
      else if (size >= 2 ** 53 && size <= 2 ** 64) fault = "may have been rounded; keep it as a BigInt";
    } else if (value instanceof Promise) {
      fault = "needs an await";
    }
    if (fault) throw new TypeError(`argument ${stringify(key)} (${given}) ${fault}`);
    return plain(key, value);
  }

  const waiting = new Map();
  const tool = (name) => (args = {}, ...rest) => {
    // Made now, while the stack still has the script's line.
    const error = new Error();
    return new Promise((resolve, reject) => {
      // `list.map(tool)` passes an index and the list as well.
      if (typeof args !== "object" || (rest.length && !Array.isArray(rest[1]))) {
        throw new TypeError(`${name} takes one object of named arguments`);
      }
      waiting.set(enqueue(name, stringify(args ?? {}, sendable)), { resolve, reject, error });
    });
  };
  const settle = (number, succeeded, text) => {
    const { resolve, reject, error } = waiting.get(number);
    waiting.delete(number);
    if (succeeded) resolve(parseExactly(text));
    else reject(Object.assign(error, { name: "ToolError", message: text }));
  };
  const start = async (script) => {
    const result = await script();
    if (result !== undefined) log(result);
  };
  return { tool, settle, start, show };
};
