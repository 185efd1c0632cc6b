"""Checks the layout of the code: imports run one way, folders are small, and a type's name is its own."""

import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

SOURCES = [Path(crate, "src") for crate in ("learn", "protocol", "shuffle", "worker", "engine", ".", "python")]
MAX_FILES_IN_FOLDER = 15
TYPE_DEFINITION = re.compile(r"^(?:pub(?:\([\w: ]+\))? )?(?:struct|enum|trait|type) (\w+)", re.MULTILINE)
# By convention a module may have a Result of its own.
SHARED_NAMES = {"Result"}
NOT_FOR_THE_ENGINE = ("kube", "k8s-openapi", "clap")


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
    """Modules of one folder that import each other in a circle. They may use what their own mod.rs defines."""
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


def circles() -> Iterator[str]:
    for root in SOURCES:
        if modules := circle(root):
            yield f"{root}: imports run in a circle: " + " -> ".join("::".join(module) for module in modules)


def crowded_folders() -> Iterator[str]:
    for folder in sorted({file.parent for root in SOURCES for file in root.rglob("*.rs")}):
        files = len(list(folder.glob("*.rs")))
        if files > MAX_FILES_IN_FOLDER:
            yield f"{folder} has {files} files; divide it, so that it has at most {MAX_FILES_IN_FOLDER}"


def repeated_type_names() -> Iterator[str]:
    places: defaultdict[str, list[str]] = defaultdict(list)
    for root in SOURCES:
        for file in sorted(root.rglob("*.rs")):
            for name in TYPE_DEFINITION.findall(file.read_text()):
                places[name].append(str(file))
    for name, files in places.items():
        if len(files) > 1 and name not in SHARED_NAMES:
            yield f"the type {name} is defined in " + " and ".join(files)


def unwanted_dependencies() -> Iterator[str]:
    command = ["cargo", "tree", "--locked", "--package", "policyjob-engine", "--edges", "normal", "--prefix", "none"]
    tree = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    for crate in sorted({line.split()[0] for line in tree.splitlines()}):
        if crate.startswith(NOT_FOR_THE_ENGINE):
            yield f"policyjob-engine links {crate}, which belongs to the controller or the command line"


def main() -> None:
    faults = [*circles(), *crowded_folders(), *repeated_type_names(), *unwanted_dependencies()]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
