"""Turn rustdoc's JSON into a set of lines, each of which is one promise of the public API.

A compatible change only adds lines. What must not grow, such as the variants of an exhaustive enum, is one line.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

Json = Any

AUTO_TRAITS = {"Send", "Sync", "Unpin", "UnwindSafe", "RefUnwindSafe"}
# Derives implement these, but no program on stable Rust can name them.
UNSTABLE_TRAITS = {"StructuralPartialEq", "TrivialClone"}
STANDARD_CRATES = {"std", "core", "alloc"}


def tagged(value: Json) -> tuple[str, Json]:
    """The name and the content of one of rustdoc's enums."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def angled(parts: list[str]) -> str:
    return f"<{', '.join(parts)}>" if parts else ""


def is_exhaustive(item: Json) -> bool:
    return "non_exhaustive" not in json.dumps(item["attrs"])


class Listing:
    """The API of one build. An item with several public paths is listed under one that is in `known`, if it has one."""

    def __init__(self, crate: Json, known: Collection[str] = ()) -> None:
        self.crate = crate
        self.paths: dict[int, list[str]] = defaultdict(list)
        self.foreign: list[str] = []
        self.walk(crate["root"], "")
        for paths in self.paths.values():
            paths.sort(key=lambda path: (path not in known, -path.count("::"), path))

    def item(self, number: int) -> Json:
        return self.crate["index"].get(str(number))

    def walk(self, module: int, prefix: str) -> None:
        for number in self.item(module)["inner"]["module"]["items"]:
            name, export = self.item(number)["name"], self.item(number)["inner"].get("use")
            if export:
                number, name = export["id"], export["name"]
                if not self.item(number):
                    self.foreign.append(f"use {prefix}{name} = {self.name(number, export['source'])}")
                    continue
                if export["is_glob"]:
                    self.walk(number, prefix)
                    continue
            self.paths[number].append(prefix + name)
            if "module" in self.item(number)["inner"]:
                self.walk(number, f"{prefix}{name}::")

    def name(self, number: int, written: str) -> str:
        """A name that does not depend on the private module in which the item stands, here or in another crate."""
        if number in self.paths:
            return self.paths[number][0]
        summary = self.crate["paths"].get(str(number))
        if not summary or summary["crate_id"] == 0:
            return "(private)::" + written.split("::")[-1]
        crate, *_, name = summary["path"]
        if crate in STANDARD_CRATES:
            # These modules each have an `Error`, a `Result` or a `Write` of their own.
            module = summary["path"][1]
            return f"std::{module}::{name}" if module in ("fmt", "io", "error") else str(name)
        return f"{crate.removesuffix('_core')}::{name}"

    def path(self, path: Json) -> str:
        return self.name(path["id"], path["path"]) + self.arguments(path["args"])

    def arguments(self, arguments: Json) -> str:
        if not arguments:
            return ""
        kind, inner = tagged(arguments)
        if kind == "parenthesized":
            return f"({', '.join(map(self.type, inner['inputs']))}){self.output(inner)}"
        parts = [self.term(argument) for argument in inner["args"]]
        for constraint in inner["constraints"]:
            kind, bound = tagged(constraint["binding"])
            parts.append(constraint["name"] + (f" = {self.term(bound)}" if kind == "equality" else self.bounds(bound)))
        return angled(parts)

    def term(self, term: Json) -> str:
        kind, inner = tagged(term)
        return self.type(inner) if kind == "type" else str(inner if kind == "lifetime" else inner["expr"])

    def bounds(self, bounds: list[Json], lead: str = ": ") -> str:
        def bound(kind: str, inner: Json) -> str:
            if kind == "trait_bound":
                return ("?" if inner["modifier"] == "maybe" else "") + self.path(inner["trait"])
            return str(inner) if kind == "outlives" else f"use<{', '.join(tagged(each)[1] for each in inner)}>"

        return lead + " + ".join(sorted(bound(*tagged(each)) for each in bounds)) if bounds else ""

    def type(self, value: Json) -> str:
        kind, inner = tagged(value)
        match kind:
            case "resolved_path":
                return self.path(inner)
            case "generic" | "primitive":
                return str(inner)
            case "tuple":
                return f"({', '.join(map(self.type, inner))})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {inner['len']}]"
            case "borrowed_ref":
                lifetime = f"{inner['lifetime']} " if inner["lifetime"] else ""
                return f"&{lifetime}{'mut ' * inner['is_mutable']}{self.type(inner['type'])}"
            case "impl_trait":
                return self.bounds(inner, "impl ")
            case "dyn_trait":
                traits = sorted(self.path(each["trait"]) for each in inner["traits"])
                return "dyn " + " + ".join(filter(None, [*traits, inner["lifetime"]]))
            case "qualified_path":
                return f"{self.type(inner['self_type'])}::{inner['name']}"
            case "function_pointer":
                return "fn" + self.signature(inner["sig"])
        raise ValueError(f"the listing cannot write a type of the kind {kind} yet")

    def output(self, signature: Json) -> str:
        return f" -> {self.type(signature['output'])}" if signature["output"] else ""

    def signature(self, signature: Json) -> str:
        inputs = [("self: " if name == "self" else "") + self.type(type_) for name, type_ in signature["inputs"]]
        return f"({', '.join(inputs)}){self.output(signature)}"

    def generics(self, generics: Json) -> tuple[str, str]:
        """The parameters, and all their bounds as a `where` clause."""
        names, clauses = [], []
        for parameter in generics["params"]:
            kind, inner = tagged(parameter["kind"])
            if kind == "type" and inner["is_synthetic"]:
                continue
            default = f" = {self.type(inner['default'])}" if kind == "type" and inner["default"] else ""
            names.append(parameter["name"] + default)
            clauses += [parameter["name"] + self.bounds([bound]) for bound in inner.get("bounds", [])]
            clauses += [f"{parameter['name']}: {lifetime}" for lifetime in inner.get("outlives", [])]
        for kind, inner in map(tagged, generics["where_predicates"]):
            if kind == "bound_predicate":
                clauses += [self.type(inner["type"]) + self.bounds([bound]) for bound in inner["bounds"]]
            else:
                clauses += [f"{inner['lifetime']}: {lifetime}" for lifetime in inner["outlives"]]
        return angled(names), f" where {', '.join(sorted(clauses))}" if clauses else ""

    def lines(self) -> set[str]:
        lines = set(self.foreign)
        for number, (path, *aliases) in self.paths.items():
            lines.update(f"use {alias} = {path}" for alias in aliases)
            lines.update(self.describe(self.item(number), path))
        for item in self.crate["index"].values():
            if item["crate_id"] == 0 and "impl" in item["inner"]:
                lines.update(self.implementation(item["inner"]["impl"]))
        return lines

    def describe(self, item: Json, path: str) -> Iterator[str]:
        kind, inner = tagged(item["inner"])
        parameters, where = self.generics(inner["generics"]) if "generics" in inner else ("", "")
        match kind:
            case "module":
                yield f"mod {path}"
            case "function":
                marks = "".join(f" ({mark})" for mark in ("async", "unsafe") if inner["header"][f"is_{mark}"])
                yield f"fn {path}{parameters}{self.signature(inner['sig'])}{where}{marks}"
                if inner["header"]["is_const"]:
                    yield f"fn {path} is const"
            case "constant" | "assoc_const" | "static":
                yield f"{kind.removeprefix('assoc_').removesuffix('ant')} {path}: {self.type(inner['type'])}"
            case "type_alias" | "assoc_type":
                target = f" = {self.type(inner['type'])}" if inner["type"] else ""
                yield f"type {path}{parameters}{self.bounds(inner.get('bounds', []))}{target}{where}"
            case "struct":
                yield f"struct {path}{parameters}{where}"
                yield from self.fields(item, path)
            case "enum":
                yield f"enum {path}{parameters}{where}"
                yield from self.variants(item, path)
            case "trait":
                yield f"trait {path}{parameters}{self.bounds(inner['bounds'])}{where}"
                yield from self.trait_items(inner, path)
            case _:
                raise ValueError(f"the listing cannot describe {path}, a {kind}, yet")

    def fields(self, item: Json, path: str) -> Iterator[str]:
        shape, inner = tagged(tagged(item["inner"])[1]["kind"])
        numbers = inner["fields"] if isinstance(inner, dict) else inner or []
        fields = [self.item(number) for number in numbers if number is not None]
        for field in fields:
            yield f"field {path}.{field['name']}: {self.type(field['inner']['struct_field'])}"
        has_private = inner["has_stripped_fields"] if isinstance(inner, dict) else None in numbers
        if is_exhaustive(item) and not has_private:
            names = ", ".join(sorted(field["name"] for field in fields))
            yield f"literal {path}" + ("" if inner is None else f"({names})" if shape == "tuple" else f" {{{names}}}")

    def variants(self, item: Json, path: str) -> Iterator[str]:
        variants = [self.item(number) for number in item["inner"]["enum"]["variants"]]
        can_be_cast = all(variant["inner"]["variant"]["kind"] == "plain" for variant in variants)
        value = -1
        for variant in variants:
            stated = variant["inner"]["variant"]["discriminant"]
            value = int(stated["value"]) if stated else value + 1
            yield f"variant {path}::{variant['name']}" + (f" = {value}" if can_be_cast else "")
            yield from self.fields(variant, f"{path}::{variant['name']}")
        if is_exhaustive(item):
            yield f"enum {path} has only {', '.join(sorted(variant['name'] for variant in variants))}"

    def trait_items(self, trait: Json, path: str) -> Iterator[str]:
        required = []
        for member in map(self.item, trait["items"]):
            yield from self.describe(member, f"{path}::{member['name']}")
            kind, inner = tagged(member["inner"])
            if not inner[{"function": "has_body", "assoc_const": "value", "assoc_type": "type"}[kind]]:
                required.append(member["name"])
        yield f"trait {path} requires only [{', '.join(sorted(required))}]"
        if trait["is_dyn_compatible"]:
            yield f"trait {path} is dyn-compatible"

    def implementation(self, block: Json) -> Iterator[str]:
        if block["blanket_impl"] or block["is_negative"]:
            return
        target, members = self.type(block["for"]), [self.item(number) for number in block["items"]]
        parameters, where = self.generics(block["generics"])
        if not block["trait"]:
            for member in members:
                yield from (line + where for line in self.describe(member, f"{target}::{member['name']}"))
            return
        trait = self.path(block["trait"])
        if trait in UNSTABLE_TRAITS or (block["is_synthetic"] and trait not in AUTO_TRAITS):
            return
        yield f"impl{parameters} {trait} for {target}{where}"
        for member in members:
            if "assoc_type" in member["inner"]:
                yield from self.describe(member, f"<{target} as {trait}>::{member['name']}")
