"""The table of methods, filled by decorating handlers."""

import typing
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import attrs

C = TypeVar("C")
P = TypeVar("P")
R = TypeVar("R")


class InvalidParams(Exception):
    """The client's mistake, answered with -32602."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class ContentModified(Exception):
    """The client spoke of a document that has since changed. Answered with -32801."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


@attrs.frozen
class Route:
    handler: Callable[[Any, Any], Any]
    params: Any
    result: Any
    is_request: bool


class Router(Generic[C]):
    """A handler is `def` or `async def handler(client: C, params: Params) -> Result`."""

    def __init__(self) -> None:
        self.routes: dict[str, Route] = {}

    def request(self, method: str) -> Callable[[Callable[[C, P], R]], Callable[[C, P], R]]:
        return lambda handler: self._register(method, handler, is_request=True)

    def notification(self, method: str) -> Callable[[Callable[[C, P], R]], Callable[[C, P], R]]:
        return lambda handler: self._register(method, handler, is_request=False)

    def include(self, other: "Router[C]") -> None:
        for method, route in other.routes.items():
            self._add(method, route)

    def _register(
        self, method: str, handler: Callable[[C, P], R], *, is_request: bool
    ) -> Callable[[C, P], R]:
        *_, params, result = typing.get_type_hints(handler).values()
        self._add(method, Route(handler, params, result, is_request))
        return handler

    def _add(self, method: str, route: Route) -> None:
        if method in self.routes:
            raise ValueError(f"{method} has two handlers")
        self.routes[method] = route
