"""Hold the eval and audit examples to their targets, and their requests to the providers' schemas."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import botocore.session
from botocore.validate import validate_parameters
from google.genai import types

Json = Any

EXAMPLES = Path(sys.argv[1])
SHARED = Path(os.environ["TOOL_ATTENTION_SHARED"])
WORKDAY = SHARED / "suites" / "workday"
VECTORS = Path(os.environ["TOOL_ATTENTION_CACHE"]) / "suite-vectors.json"
SCORERS = {
    "tfidf": [],
    "hybrid": ["--scorer", "hybrid", "--model", os.environ["TOOL_ATTENTION_MODEL"], "--vectors", str(VECTORS)],
}
MEAN_RECALL = {"tfidf": 0.65, "hybrid": 0.72}
READY = {"tfidf": 0.50, "hybrid": 0.60}
BILLED = 0.25
DIALECTS = ["anthropic", "openai-chat", "openai-responses", "gemini", "bedrock"]
# Append delivery puts the adapted schemas before the validators too.
MODES = [(dialect, delivery) for dialect in DIALECTS for delivery in ("proxy", "append")]
MODES += [("anthropic", "native"), ("anthropic", "deferred"), ("openai-responses", "native")]


def run(example: str, *words: str | Path) -> Json:
    return json.loads(subprocess.run([EXAMPLES / example, *words, "--json"], check=True, stdout=subprocess.PIPE).stdout)


def read_lines(path: Path) -> list[Json]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def expect(holds: bool, claim: str) -> None:
    print(("ok      " if holds else "FAILED  ") + claim, flush=True)
    if not holds:
        sys.exit(1)


def check_targets() -> None:
    suites = sorted((SHARED / "suites").iterdir())
    for scorer, options in SCORERS.items():
        recall = sum(run("eval", "rank", suite, *options)["recall_at_10"] for suite in suites) / len(suites)
        expect(recall >= MEAN_RECALL[scorer], f"{scorer}: mean recall@10 of {recall:.3f} over {len(suites)} suites")
        gate = run("eval", "replay", WORKDAY, *options)["strategies"]["gate"]
        claim = f"{scorer}: {gate['ready']:.3f} ready at a billed ratio of {gate['billed_ratio']:.3f}"
        expect(gate["ready"] >= READY[scorer] and gate["billed_ratio"] <= BILLED, claim)


def validate_with_sdk(dialect: str, body: Json) -> None:
    """Raises if the provider's own SDK rejects the body. The other dialects have exported schemas."""
    if dialect == "gemini":
        for content in body["contents"]:
            types.Content.model_validate(content)
        types.GenerateContentConfig.model_validate({key: value for key, value in body.items() if key != "contents"})
    elif dialect == "bedrock":
        converse = botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse")
        validate_parameters(body, converse.input_shape)


def check_requests(scratch: Path) -> None:
    file = scratch / "requests.jsonl"
    for dialect, delivery in MODES:
        run("eval", "replay", WORKDAY, "--dialect", dialect, "--delivery", delivery, "--chain", "6", "--requests", file)
        lenient = ["--may-change-prefix"] if delivery == "append" else []
        checked = subprocess.run([sys.executable, SHARED / "check_requests.py", dialect, file, *lenient], check=False)
        for body in {row["conversation"]: row["request"] for row in read_lines(file)}.values():
            validate_with_sdk(dialect, body)
        expect(checked.returncode == 0, f"{dialect} requests by {delivery} delivery")


def check_audit(scratch: Path) -> None:
    events = scratch / "events.jsonl"
    run("eval", "replay", WORKDAY, "--events", events)
    report = run("audit", "--tools", WORKDAY / "tools.json", "--events", events)
    turns = [turn for task in read_lines(WORKDAY / "tasks.jsonl") for turn in task["turns"]]
    expected = Counter(step["tool"] for turn in turns for step in turn["steps"])
    counted = Counter({tool["id"]: tool["calls"] for tool in report["tools"]})
    expect(counted == expected, f"the audit counts the suite's {expected.total()} calls")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        check_requests(Path(folder))
        check_audit(Path(folder))
    check_targets()
