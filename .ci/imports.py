"""Fails if modules of one folder import each other in a circle. They may use what their own mod.rs defines."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]


def leaves(tree: str) -> Iterator[str]:
    """The paths that the tree of a `use` stands for."""
    innermost = re.search(r"([\w:]*)\{([^{}]*)\}", tree)
    if innermost is None:
        yield from (path.strip() for path in tree.split(","))
        return
    paths = ",".join(innermost[1] + name.strip() for name in innermost[2].split(",") if name.strip())
    yield from leaves(tree[: innermost.start()] + paths + tree[innermost.end() :])


def imported(module: Module, source: str) -> Iterator[Module]:
    code = re.sub(r"//.*", "", source.split("#[cfg(test)]")[0])
    paths = [path for tree in re.findall(r"\buse ([^;]*);", code) for path in leaves(tree)]
    for path in paths + re.findall(r"\b(?:crate|super)(?:::\w+)+", code):
        first, *rest = path.split(" as ")[0].split("::")
        if first in ("crate", "super"):
            yield (*(module[:-1] if first == "super" else ()), *rest)


def circle(root: Path) -> list[Module]:
    files: dict[Module, Path] = {}
    for file in root.rglob("*.rs"):
        parts = file.relative_to(root).with_suffix("").parts
        files[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = file
    graph: graphlib.TopologicalSorter[Module] = graphlib.TopologicalSorter()
    for module, file in files.items():
        for target in imported(module, file.read_text()):
            parting = next((depth + 1 for depth, (a, b) in enumerate(zip(module, target, strict=False)) if a != b), 0)
            if parting and target[:parting] in files:
                graph.add(module[:parting], target[:parting])
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def main() -> None:
    for root in ("learn/src", "worker/src", "src"):
        if modules := circle(Path(root)):
            sys.exit(f"{root}: imports run in a circle: " + " -> ".join("::".join(module) for module in modules))


if __name__ == "__main__":
    main()
