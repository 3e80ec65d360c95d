"""Follows the stubs in one file: a sandbox that sends each call to its host, and a script in it."""

import asyncio  # noqa: F401
import json
from collections.abc import Awaitable, Callable


async def _call_tool(name: str, arguments: dict[str, object]) -> object:
    print(json.dumps({"name": name, "arguments": arguments}), flush=True)
    answer = json.loads(input())
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return answer["result"]


async def main(stubs: list[Callable[..., Awaitable[object]]]) -> None:
    results = []
    for stub in stubs:
        try:
            results.append(await stub(from__0=2**64 - 1, from_=None, x_y_2=3, x_y=4))
        except RuntimeError:
            results.append("refused")
    print(json.dumps(results))
