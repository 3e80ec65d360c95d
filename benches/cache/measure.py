"""Send replayed requests to llama-server on loopback, and report how much of each previous prompt it reuses."""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

Json = Any
REQUIRED_REUSE = 0.95
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def llama_server(program: Path, model: Path) -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    template = Path(__file__).with_name("tools-first.jinja")
    # One slot and no spare cache, so that only the previous request can be reused.
    options = ["--host", "127.0.0.1", "--port", str(port), "--parallel", "1", "--cache-ram", "0", "--ctx-size", "32768"]
    # conda-forge's build has no instructions for half floats, and is quick only where BLAS gets whole ones.
    options += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"]
    command = [str(program), "--model", str(model), "--jinja", "--chat-template-file", str(template), *options]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            url = f"http://127.0.0.1:{port}"
            for _ in range(120):
                with suppress(OSError):
                    LOOPBACK.open(f"{url}/health", timeout=5).close()
                    break
                if server.poll() is not None:
                    log.seek(0)
                    sys.exit(f"llama-server stopped:\n{log.read()[-2000:]}")
                time.sleep(1)
            yield url
        finally:
            server.terminate()


def run_eval(args: argparse.Namespace, *words: str) -> Json:
    return json.loads(subprocess.run([args.eval, *words, "--json"], check=True, stdout=subprocess.PIPE).stdout)


def read_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]


def replayed(args: argparse.Namespace, delivery: str) -> list[Json]:
    """The requests of the first conversation that `eval replay` plays."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "requests.jsonl"
        options = ["--dialect", "openai-chat", "--delivery", delivery, "--chain", str(args.conversations)]
        run_eval(args, "replay", str(args.suite), *options, "--requests", str(file))
        rows = read_lines(file)
    return [row["request"] for row in rows if row["conversation"] == rows[0]["conversation"]]


def top_k(args: argparse.Namespace) -> Iterator[Json]:
    """The same conversation, with each turn's ten best matches in `tools`, and no misses."""
    servers = json.loads((args.suite / "tools.json").read_text(encoding="utf-8-sig"))["servers"]
    catalogue = {f"{server['name']}/{tool['name']}": tool for server in servers for tool in server["tools"]}

    def declaration(tool: Json) -> Json:
        fields = {"name": tool["name"], "description": tool.get("description", ""), "parameters": tool["inputSchema"]}
        return {"type": "function", "function": fields}

    messages: list[Json] = [{"role": "system", "content": "You are a helpful assistant."}]
    for turn in (
        turn for task in read_lines(args.suite / "tasks.jsonl")[: args.conversations] for turn in task["turns"]
    ):
        best = run_eval(args, "search", str(args.suite), turn["user"], "--max-results", "10")["loaded"]
        tools = [declaration(catalogue[tool]) for tool in dict.fromkeys(best + turn["tools"])]
        messages.append({"role": "user", "content": turn["user"]})
        yield {"messages": list(messages), "tools": tools}
        for step in turn.get("steps") or [{"tool": tool} for tool in turn["tools"]]:
            function = {"name": catalogue[step["tool"]]["name"], "arguments": json.dumps(step.get("arguments", {}))}
            call = {"id": f"call_{len(messages)}", "type": "function", "function": function}
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": step.get("result", "ok")})
            yield {"messages": list(messages), "tools": tools}
        messages.append({"role": "assistant", "content": turn.get("assistant", "Done.")})


def send(url: str, body: Json) -> tuple[int, int]:
    """The prompt's tokens that came from the cache, and all of its tokens."""
    data = json.dumps({**body, "max_tokens": 1}).encode()
    request = urllib.request.Request(f"{url}/v1/chat/completions", data, {"Content-Type": "application/json"})
    with LOOPBACK.open(request, timeout=1800) as response:
        timings = json.load(response)["timings"]
    return timings["cache_n"], timings["cache_n"] + timings["prompt_n"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("server", "model", "eval", "suite"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--conversations", type=int, required=True, help="how many to join into one")
    args = parser.parse_args()

    strategies = {"proxy": replayed(args, "proxy"), "append": replayed(args, "append"), "top-k": list(top_k(args))}
    lowest = {}
    print("strategy  requests  lowest reuse  mean reuse  prompt tokens  computed again")
    with llama_server(args.server, args.model) as url:
        for name, requests in strategies.items():
            counts = [send(url, body) for body in requests]
            reused = [(min(cached, previous), previous) for (_, previous), (cached, _) in pairwise(counts)]
            shares = [cached / previous for cached, previous in reused]
            lowest[name] = min(shares)
            total, lost = sum(size for _, size in counts), sum(previous - cached for cached, previous in reused)
            mean = sum(shares) / len(shares)
            print(f"{name:<9} {len(counts):>8} {lowest[name]:>13.1%} {mean:>11.1%} {total:>14} {lost:>15}", flush=True)
    return 0 if lowest["proxy"] >= REQUIRED_REUSE else 1


if __name__ == "__main__":
    sys.exit(main())
