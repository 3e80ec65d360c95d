"""Builds and runs the Rust programs of the last release's manual against today's crate.

Usage: check_programs.py FEATURES

A program is exempt if an upgrade step of a later release names it as its heading in the fixture
does, as in "docs/streaming.md, example 2".
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASE = "0.2.0"
ROOT = Path(__file__).resolve().parent.parent
CRATES = ("tool_attention", "serde_json")


def released_programs() -> dict[str, str]:
    fixture = (ROOT / f"tests/fixtures/programs-{RELEASE}.md").read_text()
    return dict(re.findall(r"^## ([^\n]+)\n\n(```rust.*?^```$)", fixture, re.MULTILINE | re.DOTALL))


def exempt_programs() -> set[str]:
    later_releases, _ = (ROOT / "CHANGELOG.md").read_text().split(f"\n## {RELEASE}\n")
    steps = re.findall(r"^### Upgrading$(.*?)(?=^###? |\Z)", later_releases, re.MULTILINE | re.DOTALL)
    return set(re.findall(r"[\w/]+\.md, example \d+", " ".join(" ".join(steps).split())))


def libraries(features: str) -> dict[str, Path]:
    """The crates that the programs use, as the tests' build has them."""
    build = ["cargo", "test", "--locked", "--no-run", "--test", "tracing", "--features", features]
    output = subprocess.check_output([*build, "--message-format=json-render-diagnostics"], cwd=ROOT)
    return {
        message["target"]["name"]: Path(file)
        for message in map(json.loads, output.splitlines())
        if message["reason"] == "compiler-artifact" and message["target"]["name"] in CRATES
        for file in message["filenames"]
        if file.endswith(".rlib")
    }


def main() -> None:
    programs, exempt = released_programs(), exempt_programs()
    if unknown := exempt - programs.keys():
        sys.exit(f"CHANGELOG.md names programs that {RELEASE} did not have: {sorted(unknown)}")
    kept = [f"## {name}\n\n{code}\n" for name, code in programs.items() if name not in exempt]
    if not kept:
        sys.exit("no program is left to check")
    print(f"{len(kept)} programs of {RELEASE}; exempt: {sorted(exempt)}", flush=True)

    paths = libraries(sys.argv[1])
    rustdoc = ["rustdoc", "--test", "--edition=2024", f"-Ldependency={paths['serde_json'].parent}"]
    rustdoc += [f"--extern={name}={path}" for name, path in paths.items()]
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "programs.md")
        page.write_text("\n".join(kept))
        if subprocess.run([*rustdoc, page], cwd=ROOT, check=False).returncode:
            sys.exit("Mend the crate, or name the program in an upgrade step of CHANGELOG.md.")


if __name__ == "__main__":
    main()
