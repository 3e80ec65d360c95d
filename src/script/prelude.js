// Runs before each script. A script that tampers with any of this harms only itself: the host takes
// nothing from it but text, and counts and checks that on its own side.
(enqueue, write) => {
  const { parse, stringify, rawJSON } = JSON;

  // QuickJS lets one built-in iterator call the next without looking at the stack, so a long chain of
  // them would overflow it and abort the process. It does look before it calls a function like these.
  const { apply } = Reflect;
  for (const wrapper of [[].values().drop(0), Iterator.from({ next() {} })]) {
    const prototype = Object.getPrototypeOf(wrapper);
    for (const name of ["next", "return"]) {
      const builtIn = prototype[name];
      prototype[name] = function (...values) {
        return apply(builtIn, this, values);
      };
    }
  }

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
    // An object would put its integer keys first.
    if (value instanceof Map) return new Proxy(Object.fromEntries(value), { ownKeys: () => [...value.keys()].map(String) });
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

  // `value` is what `toJSON` made of `given`. JSON would drop a function, and write a RegExp or an iterator as `{}`.
  const keepsItsMeaning = (given, value) => {
    if (value === null) return !(given instanceof Date);
    if (value instanceof Map) return [...value.keys()].every((key) => typeof key === "string");
    if (typeof value !== "object") return typeof value !== "function" && typeof value !== "symbol";
    return value instanceof Set || Array.isArray(value) || Object.prototype.toString.call(value) === "[object Object]";
  };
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
    } else if (value === undefined) {
      fault = "has no value; leave the key out if the call is meant to run without it";
    } else if (!keepsItsMeaning(given, value)) {
      fault = "has no JSON form";
    }
    if (fault) throw new TypeError(`argument ${stringify(key)} (${String(given)}) ${fault}`);
    return plain(key, value);
  }

  const waiting = new Map();
  const tool = (name) => (...given) => {
    const [args, ...rest] = given.length ? given : [{}];
    // Made now, while the stack still has the script's line.
    const error = new Error();
    return new Promise((resolve, reject) => {
      // `list.map(tool)` passes an index and the list as well.
      if (typeof args !== "object" || args === null || (rest.length && !Array.isArray(rest[1]))) {
        throw new TypeError(`${name} takes one object of named arguments`);
      }
      waiting.set(enqueue(name, stringify(args, sendable)), { resolve, reject, error });
    });
  };
  const tools = {};
  const bind = (identifier, name) => {
    globalThis[identifier] = tools[identifier] = tool(name);
    // Other runners keep tools in an object with one of these names, and models write for them too.
    globalThis.tools = globalThis.functions = globalThis.codemode = globalThis.mcp = tools;
  };
  const settle = (number, succeeded, text) => {
    const { resolve, reject, error } = waiting.get(number);
    waiting.delete(number);
    if (succeeded) resolve(parseExactly(text));
    else reject(Object.assign(error, { name: "ToolError", message: text }));
  };

  // The value of the script's last expression, or a function that the script returned.
  let last;
  let lastIsAnswer = false;
  let hasAnswered = false;
  const answer = (value) => {
    if (value === undefined) return;
    hasAnswered = true;
    log(value);
  };
  const start = async (script, endsWithAnswer) => {
    const result = await script((value) => ([last, lastIsAnswer] = [value, endsWithAnswer]));
    if (typeof result === "function") [last, lastIsAnswer] = [result, true];
    else answer(result);
  };
  // Runs once the script has nothing left to do. Resolves to whether the script gave an answer.
  const finish = async (hasCalled, hasPrinted, hadEffects) => {
    if (hasAnswered) return true;
    if (typeof last !== "function") {
      // A value that may be a by-product is shown only if the script would be pointless without it.
      if (lastIsAnswer || !(hasPrinted || hadEffects)) answer((await last) ?? undefined);
    } else if (!lastIsAnswer) {
      return false;
    } else if (Object.values(tools).includes(last)) {
      throw "it ends with a tool that it never calls.";
    } else if (!hasCalled && !(hasPrinted && last.name)) {
      // Nothing shows that this function has run already, so it is the script.
      if (last.length) throw "it ends with a function that takes parameters, and never calls it.";
      answer(await last());
      return true;
    } else if (!last.name) {
      log("Note: the script ends with a function that it never calls.");
    }
    return hasAnswered;
  };
  return { bind, settle, start, finish, show };
};
