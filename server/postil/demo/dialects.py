"""The model APIs that the scripted model speaks, each reduced to the same few values."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Literal
from uuid import uuid4

from attrs import Factory, frozen

Json = dict[str, Any]
# `call` is a tool call, as its name and arguments; `tool` is its result.
Role = Literal["system", "user", "assistant", "call", "tool"]
Part = tuple[Role, str]


@frozen
class ToolCall:
    name: str
    arguments: Json
    id: str = Factory(lambda: f"call_{uuid4().hex[:16]}")


@frozen
class Reply:
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    # Anything but 200 is an HTTP error, with `text` as its message.
    status: int = 200


class Dialect(ABC):
    # How the path of a request in this dialect ends, not counting its query string.
    path: str

    @abstractmethod
    def parts(self, body: Json) -> Iterator[Part]:
        """The conversation, one part for each block, since agents merge adjacent messages."""

    @abstractmethod
    def stream(self, reply: Reply, body: Json) -> Iterator[str]:
        """The reply as server-sent events."""

    def whole(self, reply: Reply, body: Json) -> Json | None:
        """The reply for a client that did not ask for a stream. None streams it all the same."""
        return None

    def is_conversation(self, body: Json) -> bool:
        """Agents ask for titles and summaries without offering tools."""
        return bool(body.get("tools"))

    def error(self, reply: Reply) -> Json:
        return {"type": "error", "error": {"type": "invalid_request_error", "message": reply.text}}


def event(data: Json) -> str:
    """A server-sent event, named after its `type` if it has one."""
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def texts(content: str | list[Json] | None) -> list[str]:
    """Content as a string or as blocks. A block without text shows as its type, like `[image]`."""
    if isinstance(content, str):
        return [content]
    return [block.get("text", f"[{block['type']}]") for block in content or ()]


class AnthropicMessages(Dialect):
    path = "/messages"

    def parts(self, body: Json) -> Iterator[Part]:
        for text in texts(body.get("system")):
            yield "system", text
        for message in body["messages"]:
            content = message["content"]
            for block in [{"type": "text", "text": content}] if type(content) is str else content:
                if block["type"] == "tool_use":
                    yield "call", f"{block['name']} {json.dumps(block['input'])}"
                elif block["type"] == "tool_result":
                    yield "tool", "\n".join(texts(block.get("content")))
                else:
                    yield message["role"], texts([block])[0]

    def whole(self, reply: Reply, body: Json) -> Json:
        content: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
        content += [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
            for call in reply.calls
        ]
        return {
            "id": f"msg_{uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": body.get("model"),
            "content": content,
            "stop_reason": "tool_use" if reply.calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 10, "output_tokens": 10},
        }

    def stream(self, reply: Reply, body: Json) -> Iterator[str]:
        message = self.whole(reply, body)
        empty: Json = {**message, "content": [], "stop_reason": None}
        yield event({"type": "message_start", "message": empty})
        for index, block in enumerate(message["content"]):
            if block["type"] == "text":
                start, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                start = {**block, "input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            yield event({"type": "content_block_start", "index": index, "content_block": start})
            yield event({"type": "content_block_delta", "index": index, "delta": delta})
            yield event({"type": "content_block_stop", "index": index})
        end = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield event({"type": "message_delta", "delta": end, "usage": message["usage"]})
        yield event({"type": "message_stop"})


class ChatCompletions(Dialect):
    path = "/chat/completions"

    def parts(self, body: Json) -> Iterator[Part]:
        for message in body["messages"]:
            role: Role = "system" if message["role"] == "developer" else message["role"]
            for text in texts(message.get("content")):
                yield role, text
            for call in message.get("tool_calls") or ():
                yield "call", f"{call['function']['name']} {call['function']['arguments']}"

    def stream(self, reply: Reply, body: Json) -> Iterator[str]:
        chunk = {"id": uuid4().hex, "object": "chat.completion.chunk", "model": body.get("model")}
        delta: Json = {"role": "assistant", "content": reply.text}
        if reply.calls:
            delta["tool_calls"] = [
                {
                    "index": index,
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
                }
                for index, call in enumerate(reply.calls)
            ]
        yield event({**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
        end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if reply.calls else "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
        yield event({**chunk, "choices": [end], "usage": usage})
        yield "data: [DONE]\n\n"
