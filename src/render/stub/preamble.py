from collections.abc import Awaitable, Callable
from functools import wraps as _wraps
from typing import (  # noqa: F401
    Any,
    Literal,
    Never,
    NotRequired,
    TypeAlias,
    TypedDict,
    TypeVar,
    Union,
)

_F = TypeVar("_F", bound=Callable[..., Any])

# The host defines this. It receives a tool's wire name and arguments, and returns the result.
_call_tool: Callable[[str, dict[str, Any]], Awaitable[Any]]


def _tool(name: str = "", keys: dict[str, str] | None = None) -> Callable[[_F], _F]:
    def bind(stub: _F) -> Any:
        async def call(**arguments: Any) -> Any:
            given = {key: value for key, value in arguments.items() if value is not ...}
            spelt = {(keys or {}).get(key, key): value for key, value in given.items()}
            return await _call_tool(name or stub.__name__, spelt)  # noqa: F821

        return _wraps(stub)(call)

    return bind
