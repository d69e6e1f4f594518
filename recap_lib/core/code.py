"""Keys for the library's own code, read from its source, so that nothing need be imported."""

import ast
import hashlib
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
# Plumbing decides no result, and settings count by their values.
NOT_FOLLOWED = ("recap_lib.core.", "recap_lib.params")
SENTENCE = re.compile(r"(?s)(?=.*[a-z] [a-z]{2}).*[a-z)}\d][.?:] ?")
Name = tuple[str, str]  # a module, and a name at its top level; "" for all of them
Stamps = tuple[tuple[Path, int, int], ...]


FILES = sorted(file for kind in ("py", "yaml", "jinja") for file in ROOT.rglob(f"*.{kind}"))


def _stamps() -> Stamps:
    return tuple((f, (s := f.stat()).st_mtime_ns, s.st_size) for f in FILES if f.exists())


AT_IMPORT = _stamps()


def library_key() -> str:
    """Changes with any byte of the library."""
    return _library_key(_stamps())


@lru_cache(maxsize=1)
def _library_key(stamps: Stamps) -> str:
    return _hash([[file.read_bytes() for file, *_ in stamps], _edited(stamps)])


def code_key(*roots: Any, sentences: bool = True) -> str:
    """A hash of these functions and classes, and of all in the library that they name.

    Comments, docstrings, and what is raised or printed do not count. Without `sentences`, no
    string that reads as a sentence does, such as a caption.
    """
    names = tuple((root.__module__, root.__name__) for root in roots)
    return _code_key(names, sentences, _stamps())


@cache
def _code_key(roots: tuple[Name, ...], sentences: bool, stamps: Stamps) -> str:
    waiting, seen, parts = [*roots], set[Name](), set[str]()
    while waiting:
        if (found := waiting.pop()) in seen or not (file := _file(found[0])):
            continue
        seen.add(found)
        if not found[1] and file.name == "__init__.py":
            waiting += [(f"{found[0]}.{other.stem}", "") for other in file.parent.glob("[!_]*.py")]
        hashes, named = _definition(found, file, file.stat().st_mtime_ns, sentences)
        parts.update(hashes)
        waiting += named
    files = {file for module, _ in seen if (file := _file(module))}
    readers = {file.parent for file in files if "yaml" in _top_level(file, file.stat().st_mtime_ns)}
    lists = {file for file, *_ in stamps if file.suffix == ".yaml" and file.parent in readers}
    edited = _edited(tuple(stamp for stamp in stamps if stamp[0] in files | lists))
    return _hash([sorted(parts), [data.read_bytes() for data in sorted(lists)], edited])


@cache
def _definition(
    name: Name, file: Path, modified: int, sentences: bool
) -> tuple[list[str], list[Name]]:
    """A hash of each statement behind a name, and what those name in turn."""
    scope = _top_level(file, modified)
    reading = _Reading(name[0], scope, sentences)
    statements = (node for one in ([name[1]] if name[1] else scope) for node in scope.get(one, ()))
    return [_hash([*reading.tokens(node, frozenset())]) for node in statements], reading.named


def _edited(stamps: Stamps) -> list[int]:
    """A file that was edited while Python ran need not be the code that runs. So such a process
    gets keys of its own, and leaves nothing under those of the old or the new code."""
    return [stamp[1] for stamp in stamps if stamp not in AT_IMPORT]


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


@cache
def _file(module: str) -> Path | None:
    if not module.startswith("recap_lib.") or module.startswith(NOT_FOLLOWED):
        return None
    path = ROOT.joinpath(*module.split(".")[1:])
    return next(filter(Path.exists, [path.with_suffix(".py"), path / "__init__.py"]), None)


@cache
def _top_level(file: Path, modified: int) -> dict[str, list[ast.AST]]:
    """The statements that give each of a module's names its value."""
    scope: dict[str, list[ast.AST]] = {}
    for statement in ast.parse(file.read_bytes()).body:
        if isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                one = ast.ImportFrom(statement.module, [alias], 0)
                scope.setdefault(alias.asname or alias.name, []).append(one)
        elif isinstance(statement, ast.Import):
            scope |= {alias.name: [] for alias in statement.names}
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            scope.setdefault(statement.name, []).append(statement)
        else:
            for name in _bound(statement):
                scope.setdefault(name, []).append(statement)
    return scope


def _bound(node: ast.AST) -> set[str]:
    inside = [*ast.walk(node)]
    stored = {n.id for n in inside if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return stored | {n.arg for n in inside if isinstance(n, ast.arg)}


class _Reading:
    """Turns a statement into tokens, and gathers what it has `named`."""

    def __init__(self, module: str, scope: dict[str, list[ast.AST]], sentences: bool) -> None:
        self._module, self._scope, self._sentences = module, scope, sentences
        self.named: list[Name] = []

    def tokens(self, node: Any, local: frozenset[str]) -> Iterator[object]:
        match node:
            case ast.Expr(ast.Constant() | ast.Call(ast.Name("print"))):
                return
            case ast.ImportFrom(module, aliases):  # so moving code changes no key
                for alias in aliases:
                    whole = f"{module}.{alias.name}"
                    self.named.append((whole, "") if _file(whole) else (module or "", alias.name))
                return
            case ast.Raise():
                yield "raise"
                return
            case ast.Constant(str(text)) if where := re.fullmatch(r"(recap_lib\S+):(\w+)", text):
                self.named.append((where[1], where[2]))
            case ast.Constant() | ast.JoinedStr() if not self._sentences and _is_sentence(node):
                return
            case ast.Name(name, ast.Load()) if name in self._scope and name not in local:
                self.named.append((self._module, name))
            case ast.FunctionDef() | ast.Lambda():
                local |= _bound(node)
        yield type(node).__name__
        for field, value in ast.iter_fields(node):
            for item in value if isinstance(value, list) else [value]:
                if not isinstance(item, ast.AST):
                    yield from [item] if item is not None else ()
                elif field != "decorator_list" and (inner := [*self.tokens(item, local)]):
                    yield field, inner


def _is_sentence(node: ast.Constant | ast.JoinedStr) -> bool:
    pieces = node.values if isinstance(node, ast.JoinedStr) else [node]
    text = "".join(
        str(getattr(p, "value", "")) if type(p) is ast.Constant else "{}" for p in pieces
    )
    return bool(SENTENCE.fullmatch(text))
