"""Prints seeded streams for five dialects as JSON lines, each with the whole response that it must give.

For Anthropic and OpenAI, that response comes from the official SDK's accumulator, fed through a mock
transport. The SDKs of Gemini and Bedrock have none, so there a response is split into events, and the
SDK's types check both. `.ci/streams` compares the output with tests/fixtures/streams/sdk.jsonl.
"""

import json
import random
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import anthropic
import botocore.session
import httpx2
import openai
from botocore.validate import validate_parameters
from google.genai import types as gemini

Json = dict[str, Any]
Case = tuple[list[Json], Json]

TEXT = 'Row "7" is {gone} \\ für 你好 🙂'
ARGUMENTS: list[Json] = [{"table": "a}b", "where": {"id": [1, 2.5]}}, {}, {"q": TEXT}]
USER: Any = [{"role": "user", "content": "hi"}]


def split(rng: random.Random, text: str) -> list[str]:
    cuts = sorted(rng.sample(range(1, len(text)), min(rng.randrange(4), len(text) - 1)))
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def calls(rng: random.Random) -> list[tuple[str, Json]]:
    return [(f"c{n}", rng.choice(ARGUMENTS)) for n in range(rng.randrange(1, 4))]


def serving(events: list[Json]) -> Any:
    lines = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n" for event in events
    ]
    response = httpx2.Response(200, text="".join(lines), headers={"content-type": "text/event-stream"})
    return httpx2.Client(transport=httpx2.MockTransport(lambda _: response))


def anthropic_case(rng: random.Random, variant: int) -> Case:
    usage = {"input_tokens": 9, "cache_read_input_tokens": 80, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "a"}
    start: Json = {**message, "content": [], "stop_reason": None, "usage": usage}
    events: list[Json] = [{"type": "message_start", "message": start}, {"type": "ping"}]
    at = 0

    def block(fields: Json, deltas: list[Json], incomplete: bool = False) -> None:
        nonlocal at
        place = {"index": at}
        events.append({"type": "content_block_start", **place, "content_block": fields})
        events.extend({"type": "content_block_delta", **place, "delta": d} for d in deltas)
        events.append({"type": "content_block_stop", **place, "incomplete": incomplete})
        at += not incomplete

    def pieces(kind: str, key: str, text: str) -> list[Json]:
        return [{"type": f"{kind}_delta", key: piece} for piece in split(rng, text)]

    def call(kind: str, name: str, text: str, incomplete: bool = False) -> None:
        fields = {"type": kind, "id": name, "name": "web_search", "input": {}}
        block(fields, pieces("input_json", "partial_json", text), incomplete)

    if variant == 1:
        summary = {"type": "compaction_delta", "content": "S", "encrypted_content": "e"}
        block({"type": "compaction", "content": None}, [summary])
        block({"type": "redacted_thinking", "data": "x"}, [])
        call("server_tool_use", "s", '{"query": "q"}')
    if variant == 2:
        call("tool_use", "lost", '{"table": "us', incomplete=True)
        block({"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}, [])
    signature = {"type": "signature_delta", "signature": "c2ln"}
    thinking = {"type": "thinking", "thinking": "", "signature": ""}
    block(thinking, [*pieces("thinking", "thinking", TEXT), signature])
    cited = {"type": "web_search_result_location", "cited_text": "t", "url": "u"}
    citation = {"type": "citations_delta", "citation": cited}
    block({"type": "text", "text": ""}, [citation, *pieces("text", "text", TEXT)])
    for name, arguments in calls(rng):
        call("tool_use", name, json.dumps(arguments))
    if variant == 3:
        call("tool_use", "cut", '{"table": "us', incomplete=True)
    reason = {"stop_reason": "max_tokens" if variant == 3 else "tool_use"}
    totals = {"output_tokens": 70, "cache_read_input_tokens": None, "input_tokens": 12}
    events.append({"type": "message_delta", "delta": reason, "usage": totals})
    events.append({"type": "message_stop"})
    client = anthropic.Anthropic(api_key="unused", http_client=serving(events))
    with client.beta.messages.stream(model="a", max_tokens=9, messages=USER) as stream:
        return events, stream.get_final_message().to_dict(mode="json", warnings=False)


def chat_case(rng: random.Random, variant: int) -> Case:
    deltas: list[Json] = [{"role": "assistant", "content": None}]
    deltas += [{"reasoning_content": piece} for piece in split(rng, TEXT)]
    deltas += [{"content": piece} for piece in split(rng, TEXT)]
    rest: list[list[Json]] = []
    for at, (name, arguments) in enumerate(calls(rng)):
        function = {"name": "t", "arguments": ""}
        first = {"index": at, "id": name, "type": "function", "function": function}
        deltas.append({"tool_calls": [first]})
        pieces = split(rng, json.dumps(arguments))
        rest.append([{"index": at, "function": {"arguments": p}} for p in pieces])
    while rest := [pieces for pieces in rest if pieces]:
        deltas.append({"tool_calls": [rng.choice(rest).pop(0)]})
    envelope = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    choices: list[Json] = [{"delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"delta": {}, "finish_reason": "length" if variant == 3 else "tool_calls"})
    events: list[Json] = [{**envelope, "choices": [{"index": 0, **c}]} for c in choices]
    usage = {"prompt_tokens": 92, "completion_tokens": 70, "total_tokens": 162}
    events.append({**envelope, "choices": [], "usage": usage})
    client = openai.OpenAI(api_key="unused", http_client=serving(events))
    with client.chat.completions.stream(model="m", messages=USER) as stream:
        stream.until_done()
        whole: Json = stream.current_completion_snapshot.to_dict(mode="json", warnings=False)
    for call in whole["choices"][0]["message"]["tool_calls"]:
        del call["index"]  # Only a delta has one.
    return events, whole


def responses_case(rng: random.Random, variant: int) -> Case:
    envelope = {"id": "r", "object": "response", "model": "m", "output": []}
    events: list[Json] = [{"type": "response.created", "response": envelope}]
    part = {"type": "output_text", "text": TEXT, "annotations": []}
    output: list[Json] = [
        {"type": "reasoning", "id": "t", "summary": [], "encrypted_content": "c2ln"},
        {"type": "message", "id": "m", "role": "assistant", "content": [part]},
    ]
    for name, arguments in calls(rng):
        fields = {"id": name, "call_id": name, "name": "t", "status": "completed"}
        output.append({"type": "function_call", **fields, "arguments": json.dumps(arguments)})

    def emit(kind: str, item: Json, /, **fields: Any) -> None:
        place = {"output_index": output.index(item), "item_id": item["id"]}
        events.append({"type": f"response.{kind}", **place, "sequence_number": len(events), **fields})

    for item in output:
        if item["type"] == "message":
            emit("output_item.added", item, item={**item, "content": []})
            emit("content_part.added", item, content_index=0, part={**part, "text": ""})
            for piece in split(rng, TEXT):
                emit("output_text.delta", item, content_index=0, delta=piece, logprobs=[])
        elif item["type"] == "function_call":
            emit("output_item.added", item, item={**item, "arguments": ""})
            for piece in split(rng, item["arguments"]):
                emit("function_call_arguments.delta", item, delta=piece)
        else:
            emit("output_item.added", item, item=item)
        emit("output_item.done", item, item=item)
    usage = {"input_tokens": 92, "output_tokens": 70, "total_tokens": 162}
    last: Json = {**envelope, "status": "completed", "usage": usage}
    last["output"] = None if variant % 2 else output
    events.append({"type": "response.completed", "response": last})
    client = openai.OpenAI(api_key="unused", http_client=serving(events))
    with client.responses.stream(model="m", input="hi") as stream:
        return events, stream.get_final_response().to_dict(mode="json", warnings=False)


def gemini_case(rng: random.Random, variant: int) -> Case:
    parts: list[Json] = [{"text": TEXT, "thought": True}, {"text": TEXT}]
    pieces = [{**part, "text": piece} for part in parts for piece in split(rng, TEXT)]
    whole_parts: list[Json] = [{"text": "", "thoughtSignature": "c2ln"}] * (variant % 2)
    for _, arguments in calls(rng):
        call = {"name": "t", "args": arguments}
        whole_parts.append({"functionCall": call, "thoughtSignature": "c2ln"})

    def response(parts: list[Json], usage: Json, **fields: Any) -> Json:
        candidate = {"content": {"role": "model", "parts": parts}, **fields}
        body = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m"}
        gemini.GenerateContentResponse.model_validate_json(json.dumps(body))
        return body

    usage = {"promptTokenCount": 92, "candidatesTokenCount": 70}
    reason = "MAX_TOKENS" if variant == 3 else "STOP"
    events = [response([part], {"promptTokenCount": 92}) for part in pieces + whole_parts]
    events.append(response([{"text": ""}], usage, finishReason=reason))
    return events, response(parts + whole_parts, usage, finishReason=reason)


def bedrock_case(rng: random.Random, variant: int) -> Case:
    events: list[Json] = [{"messageStart": {"role": "assistant"}}]
    content: list[Json] = []

    def block(whole: Json, deltas: list[Json], start: Json | None = None) -> None:
        place = {"contentBlockIndex": len(content)}
        if start:
            events.append({"contentBlockStart": {**place, "start": start}})
        events.extend({"contentBlockDelta": {**place, "delta": d}} for d in deltas)
        events.append({"contentBlockStop": place})
        content.append(whole)

    thoughts = [*({"text": piece} for piece in split(rng, TEXT)), {"signature": "c2ln"}]
    reasoning = {"reasoningText": {"text": TEXT, "signature": "c2ln"}}
    block({"reasoningContent": reasoning}, [{"reasoningContent": t} for t in thoughts])
    texts: list[Json] = [{"text": piece} for piece in split(rng, TEXT)]
    if variant == 1:
        redacted = {"reasoningContent": {"redactedContent": "eA=="}}
        block(redacted, [redacted])
        cited = {"content": [{"text": TEXT}], "citations": [{"title": "T"}]}
        block({"citationsContent": cited}, [{"citation": {"title": "T"}}, *texts])
    else:
        block({"text": TEXT}, texts)
    for name, arguments in calls(rng):
        call = {"toolUseId": name, "name": "t"}
        pieces = split(rng, json.dumps(arguments)) if arguments else [""]
        deltas = [{"toolUse": {"input": piece}} for piece in pieces]
        block({"toolUse": {**call, "input": arguments}}, deltas, {"toolUse": call})
    stop = {"stopReason": "max_tokens" if variant == 3 else "tool_use"}
    usage = {"inputTokens": 92, "outputTokens": 70, "totalTokens": 162}
    metadata = {"usage": usage, "metrics": {"latencyMs": 5}}
    events += [{"messageStop": stop}, {"metadata": metadata}]
    message = {"role": "assistant", "content": content}
    whole = {"output": {"message": message}, **stop, **metadata}
    model = botocore.session.get_session().get_service_model("bedrock-runtime")
    for event in events:
        validate_parameters(event, model.shape_for("ConverseStreamOutput"))
    validate_parameters(whole, model.shape_for("ConverseResponse"))
    return events, whole


def main() -> None:
    makers: dict[str, Callable[[random.Random, int], Case]] = {
        "anthropic": anthropic_case,
        "openai-chat": chat_case,
        "openai-responses": responses_case,
        "gemini": gemini_case,
        "bedrock": bedrock_case,
    }
    for dialect, make in makers.items():
        for variant in range(4):
            events, whole = make(random.Random(variant), variant)
            case = {"dialect": dialect, "events": events, "text": TEXT, "whole": whole}
            print(json.dumps(case, sort_keys=True, separators=(",", ":")))


if __name__ == "__main__":
    main()
