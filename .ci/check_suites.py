"""Hold the eval and audit examples to their targets, and their requests to the providers' schemas."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean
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
MEAN_RECALL = {"tfidf": 0.69, "hybrid": 0.72}
# The best recall@10 of a peer of the same kind, from an earlier comparison on the same suites.
PEERS = {
    "workday": {"tfidf": 0.331, "hybrid": 0.396},
    "livemcpbench": {"tfidf": 0.446, "hybrid": 0.501},
    "bfcl-multi-turn": {"tfidf": 0.867, "hybrid": 0.903},
    "metatool": {"tfidf": 0.685, "hybrid": 0.826},
    "restbench": {"tfidf": 0.632, "hybrid": 0.645},
    "functionchat-ko": {"tfidf": 0.354, "hybrid": 0.316},
    "toollinkos": {"tfidf": 0.261, "hybrid": 0.269},
    "mcpproxy": {"tfidf": 0.851, "hybrid": 0.979},
    "seal-tools": {"tfidf": 0.882, "hybrid": 0.785},
}
LEARNED_SUITES = sorted(set(PEERS) - {"workday", "mcpproxy", "seal-tools"})
LEARNED_GAIN = {"tfidf": 0.08, "hybrid": 0.12}
READY = {"tfidf": 0.64, "hybrid": 0.68}
BILLED = 0.25
DIALECTS = ["anthropic", "openai-chat", "openai-responses", "gemini", "bedrock"]
# Append delivery puts the adapted schemas before the validators too.
NO_SIGNATURES = "--signatures=false"
MODES = [(dialect, mode) for dialect in DIALECTS for mode in ("--delivery=proxy", "--delivery=append", NO_SIGNATURES)]
MODES += [("anthropic", "--delivery=native"), ("anthropic", "--delivery=deferred")]
MODES += [("openai-responses", "--delivery=native")]
# With signatures: the least that may be ready and the most that may be billed. The figures are in docs/measurements.md.
WORKDAY_WITH_SIGNATURES = {"--chain=1": (0.94, 0.21), "--chain=6": (0.94, 0.31)}
SUITES_WITH_SIGNATURES = {
    "bfcl-multi-turn": (0.98, 0.555),
    "functionchat-ko": (0.98, 0.548),
    "livemcpbench": (0.95, 0.284),
    "mcpproxy": (0.87, 0.705),
    "metatool": (0.98, 0.720),
    "restbench": (0.98, 0.394),
    "seal-tools": (0.97, 0.044),
    "toollinkos": (0.98, 0.379),
}
HIDDEN_VALUES = 0.03
CODING = Path(__file__).parents[1] / "examples" / "data" / "coding"
CODING_REQUESTS_THAT_LOAD = 3 / 20
FIRST_CONVERSATIONS = 100


def run(example: str, *words: str | Path) -> Json:
    return json.loads(subprocess.run([EXAMPLES / example, *words, "--json"], check=True, stdout=subprocess.PIPE).stdout)


def replay(suite: Path, *options: str | Path) -> tuple[float, float]:
    """The share of calls that the gate had ready, and its billed ratio."""
    gate = run("eval", "replay", suite, "--gate-only", *options)["strategies"]["gate"]
    return gate["ready"], gate["billed_ratio"]


def read_lines(path: Path) -> list[Json]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def expect(holds: bool, claim: str) -> None:
    print(("ok      " if holds else "FAILED  ") + claim, flush=True)
    if not holds:
        sys.exit(1)


def check_targets() -> None:
    for scorer, options in SCORERS.items():
        recalls = {suite: run("eval", "rank", SHARED / "suites" / suite, *options)["recall_at_10"] for suite in PEERS}
        mean = fmean(recalls.values())
        expect(mean >= MEAN_RECALL[scorer], f"{scorer}: mean recall@10 of {mean:.3f}")
        for suite, recall in recalls.items():
            # Processors round the int8 model's sums differently, which can move one turn of a small suite.
            slack = 0.03 if scorer == "hybrid" else 0.01
            expect(recall >= PEERS[suite][scorer] - slack, f"{scorer}: {recall:.3f} on {suite}")
        learned = [run("eval", "rank", SHARED / "suites" / suite, "--learn", *options) for suite in LEARNED_SUITES]
        gain = fmean(row["recall_at_10"] - row["unlearned_recall_at_10"] for row in learned)
        expect(gain >= LEARNED_GAIN[scorer], f"{scorer}: learning gains {gain:.3f}")
        gate = run("eval", "replay", WORKDAY, NO_SIGNATURES, *options)["strategies"]["gate"]
        claim = f"{scorer}: {gate['ready']:.3f} ready at a billed ratio of {gate['billed_ratio']:.3f}"
        expect(gate["ready"] >= READY[scorer] and gate["billed_ratio"] <= BILLED, claim)


def check_signatures(scratch: Path) -> None:
    for chain, (least, most) in WORKDAY_WITH_SIGNATURES.items():
        ready, billed = replay(WORKDAY, chain)
        expect(ready >= least and billed <= most, f"signatures: {ready:.3f} at {billed:.3f} on workday with {chain}")
    for name, (least, most) in SUITES_WITH_SIGNATURES.items():
        suite = shutil.copytree(SHARED / "suites" / name, scratch / name, ignore=shutil.ignore_patterns("*.jsonl"))
        suite.chmod(0o700)
        tasks = read_lines(SHARED / "suites" / name / "tasks.jsonl")[:FIRST_CONVERSATIONS]
        (suite / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks), encoding="utf-8")
        ready, billed = replay(suite)
        expect(ready >= least and billed <= most, f"signatures: {ready:.3f} at {billed:.3f} on {name}")
        plain_ready, plain_billed = replay(suite, NO_SIGNATURES)
        expect(ready >= plain_ready or billed <= plain_billed, f"signatures are not worse in both ways on {name}")


def check_hidden_values_and_quiet_loading() -> None:
    played = run("eval", "replay", SHARED / "suites" / "bfcl-multi-turn", "--gate-only")
    hidden = played["strategies"]["gate"]["hidden_values"]
    expect(hidden <= HIDDEN_VALUES, f"{hidden:.3f} of bfcl-multi-turn's steps use a hidden value")
    for name in ("tuning.txt", "held-out.txt"):
        quiet = run("eval", "quiet", WORKDAY, CODING / name, "--own-tools", CODING / "own-tools.json")
        loading, requests = quiet["loading"], quiet["requests"]
        expect(loading <= requests * CODING_REQUESTS_THAT_LOAD, f"{loading} of {requests} in {name} load something")


def check_calls() -> None:
    manifest = Path(__file__).parents[1] / "examples" / "scripted-endpoint" / "Cargo.toml"
    environment = os.environ | {"TOOL_ATTENTION_EVAL": str(EXAMPLES.resolve() / "eval"), "NO_PROXY": "127.0.0.1"}
    command = ["cargo", "test", "--locked", "--manifest-path", str(manifest), "--test", "eval_calls", "--", "--ignored"]
    tested = subprocess.run(command, env=environment, check=False)
    expect(tested.returncode == 0, "`eval calls` scores a scripted model")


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
    for dialect, mode in MODES:
        replay(WORKDAY, "--dialect", dialect, mode, "--chain", "6", "--requests", file)
        lenient = ["--may-change-prefix"] if mode == "--delivery=append" else []
        checked = subprocess.run([sys.executable, SHARED / "check_requests.py", dialect, file, *lenient], check=False)
        for body in {row["conversation"]: row["request"] for row in read_lines(file)}.values():
            validate_with_sdk(dialect, body)
        expect(checked.returncode == 0, f"{dialect} requests with {mode}")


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
        check_signatures(Path(folder))
    check_hidden_values_and_quiet_loading()
    check_calls()
    check_targets()
