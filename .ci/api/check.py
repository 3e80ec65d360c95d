"""Hold the public API and the features to those of the last release, which release.txt lists."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from listing import Listing

RELEASE = Path(__file__).with_name("release.txt")
# The features of each build, so that no item can move behind another feature. `unstable-ort` promises nothing.
ALONE = ["validate", "audit", "eval", "script", "embedding", "onnx", "load-dynamic", "hub"]
BUILDS = {"none": "", **{feature: feature for feature in ALONE}, "all": ",".join([*ALONE, "tracing"])}
AS_JSON = ["-Z", "unstable-options", "--output-format", "json"]

# Each line, with the builds in which it holds.
Api = dict[str, set[str]]


def read_api(root: Path, builds: Collection[str], known: Collection[str]) -> Api:
    command = ["cargo", "metadata", "--no-deps", "--format-version", "1"]
    metadata = json.loads(subprocess.check_output(command, cwd=root))
    package = metadata["packages"][0]
    features = set()
    for feature, enabled in package["features"].items():
        features.add(f"feature {feature}")
        features.update(f"feature {feature} enables {other}" for other in enabled if other in package["features"])

    api: Api = defaultdict(set)
    crate = package["name"].replace("-", "_")
    for build in builds:
        command = ["cargo", "rustdoc", "--quiet", "--locked", "--lib", "--no-default-features"]
        environment = os.environ | {"RUSTDOC": str(Path(__file__).resolve().with_name("rustdoc"))}
        output = Path(metadata["target_directory"], "doc", f"{crate}.json")
        output.unlink(missing_ok=True)
        subprocess.run([*command, "--features", BUILDS[build], "--", *AS_JSON], cwd=root, env=environment, check=True)
        for line in Listing(json.loads(output.read_text()), known).lines() | features:
            api[line].add(build)
    return api


def write_release(api: Api) -> None:
    groups = defaultdict(list)
    for line, builds in sorted(api.items()):
        groups[" ".join(build for build in BUILDS if build in builds)].append(line)
    RELEASE.write_text("\n".join(f"[{builds}]\n" + "\n".join(lines) + "\n" for builds, lines in sorted(groups.items())))


def read_release() -> Api:
    groups = [group.splitlines() for group in RELEASE.read_text().split("\n\n")]
    return {line: set(builds.strip("[]").split()) for builds, *lines in groups for line in lines}


def main_paths(lines: Collection[str]) -> set[str]:
    """The paths under which a listing describes its items."""
    matches = (re.match(r"(?:mod|struct|enum|trait|type|fn|const|static) ([\w:]*\w)", line) for line in lines)
    return {match[1] for match in matches if match}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--new", action="store_true", help="also print what is new since the release")
    parser.add_argument("--build", action="append", choices=BUILDS, help="check only this set of features")
    parser.add_argument("--release", type=Path, metavar="DIR", help="rewrite the list from a release's checkout")
    arguments = parser.parse_args()
    if arguments.release:
        write_release(read_api(arguments.release, BUILDS, ()))
        return

    released, builds = read_release(), set(arguments.build or BUILDS)
    current = read_api(RELEASE.parents[2], sorted(builds), main_paths(released))
    if arguments.new:
        print(*(f"new: {line}" for line in sorted(current.keys() - released.keys())), sep="\n")
    lost = {line: (promised & builds) - current.get(line, set()) for line, promised in released.items()}
    broken = [f"no longer true (with {', '.join(sorted(where))}): {line}" for line, where in lost.items() if where]
    if broken:
        sys.exit(
            "\n".join([*broken, "The public API is not compatible with the release. --new shows what it has now."])
        )
    print(f"The release's API holds: {sum(bool(promised & builds) for promised in released.values())} lines.")


if __name__ == "__main__":
    main()
