"""Follows the stubs in one file, and prints what the hook receives from each."""

import asyncio  # noqa: F401
import inspect
import json
import typing
from collections.abc import Awaitable, Callable


async def _call_tool(name: str, arguments: dict[str, object]) -> None:
    print(json.dumps([name, sorted(arguments)]))


async def call_all(stubs: list[Callable[..., Awaitable[object]]]) -> None:
    for declared in list(globals().values()):
        if typing.is_typeddict(declared):
            typing.get_type_hints(declared)
    for stub in stubs:
        typing.get_type_hints(stub)
        parameters = inspect.signature(stub).parameters.values()
        await stub(**{each.name: 1 for each in parameters if each.kind is each.KEYWORD_ONLY})
