"""The validator's walk over a tree. Most runs never load it; see validate.py."""

import _ast
import builtins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Finding = tuple[int, int, str]

FINDINGS_MAX = 100
NAME_PARTS_MAX = 32
TEXT_MAX = 250
NAME_BYTES = b"_0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
NOT_ASCII = bytes(range(128, 256))

# Ways from any object to the builtins, or to a module that was never imported.
WALKS = frozenset(
    {"__subclasses__", "__globals__", "__builtins__", "__loader__", "f_globals", "f_builtins"}
)
# Calls that take the name of an attribute, and which arguments those are.
LOOKUPS = {
    "getattr": slice(1, 2),
    "getattr_static": slice(1, 2),
    "attrgetter": slice(None),
    "methodcaller": slice(1),
    "__getattribute__": slice(-1, None),
    "__getattr__": slice(-1, None),
}
NAMESPACES = frozenset({"vars", "globals", "locals", "__dict__"})
IMPORTERS = frozenset({"__import__", "import_module"})
# What does the job of a listed name under another. A module `x` also has the twin `_x`.
CALL_TWINS = {"open": ("FileIO", "open_code")}
MODULE_TWINS = {
    "os": ("posix",),
    "subprocess": ("_posixsubprocess",),
    "threading": ("_thread",),
    "importlib": ("_imp", "_frozen_importlib", "_frozen_importlib_external"),
    "cffi": ("_cffi_backend",),
}
# With any of these in a program, no name provably keeps its meaning.
REBINDERS = NAMESPACES | WALKS | {"setattr", "__setattr__", "exec", "eval", "modules", "f_locals"}
# Modules that others carry as attributes, as in `random._os`. Not `signal`: think of scipy's.
CARRIED = frozenset({"os", "sys", "posix", "subprocess", "shutil", "ctypes", "importlib"})
CARRIED |= {"_" + module for module in CARRIED}


class Rules:
    """A policy's lists, with what follows from them."""

    def __init__(
        self, deny_imports: "frozenset[str]", deny_calls: "frozenset[str]", words: "set[bytes]"
    ) -> None:
        self.words = words
        self.imports = {*deny_imports, *["_" + module for module in deny_imports]}
        for module in deny_imports.intersection(MODULE_TWINS):
            self.imports.update(MODULE_TWINS[module])
        self.calls = {*deny_calls, "__import__"} if self.words else set()
        for call in deny_calls.intersection(CALL_TWINS):
            self.calls.update(CALL_TWINS[call])
        self.carried = CARRIED & self.imports
        self.walks = WALKS if self.words else frozenset()

    def denies_import(self, module: str) -> bool:
        return module.partition(".")[0] in self.imports


def walk(tree: _ast.AST, marks: "bytes | None" = None) -> "list[_ast.AST]":
    """Every node, parents first; with `marks`, only of the statements on marked lines."""
    nodes = [tree]
    for node in nodes:
        for field in node._fields:
            value = getattr(node, field, None)
            if not isinstance(value, list):
                if isinstance(value, _ast.AST) and value._fields:
                    nodes.append(value)
            elif marks is not None and value and isinstance(value[0], _ast.stmt):
                nodes += [child for child in value if is_marked(child, marks)]
            else:
                nodes += [child for child in value if isinstance(child, _ast.AST)]
    return nodes


def is_marked(statement: _ast.stmt, marks: bytes) -> bool:
    first = (getattr(statement, "decorator_list", None) or [statement])[0]
    return marks.find(1, first.lineno - 1, statement.end_lineno) >= 0


def last_name(node: _ast.AST) -> str:
    if isinstance(node, _ast.Name):
        return node.id
    return node.attr if isinstance(node, _ast.Attribute) else ""


def name_parts(node: _ast.AST) -> "list[str]":
    """`a.b.c` as a list; empty for anything but a dotted name."""
    parts: list[str] = []
    while isinstance(node, _ast.Attribute) and len(parts) < NAME_PARTS_MAX:
        parts.insert(0, node.attr)
        node = node.value
    return [node.id, *parts] if isinstance(node, _ast.Name) else []


def constant_text(node: _ast.AST) -> str:
    """The value of a string that is put together from constants; otherwise empty."""
    pieces, pending = [], [node]
    while pending:
        node = pending.pop()
        if isinstance(node, _ast.Constant) and isinstance(node.value, str):
            pieces.append(node.value)
        elif isinstance(node, _ast.BinOp) and isinstance(node.op, _ast.Add):
            pending += [node.right, node.left]
        elif isinstance(node, _ast.JoinedStr):
            pending += reversed(node.values)
        elif isinstance(node, _ast.FormattedValue):
            pending.append(node.value)
        elif type(node).__name__ == "Index":  # Python 3.8 wraps a subscript's key
            pending.append(vars(node)["value"])
        else:
            return ""
    return "".join(pieces)


def is_namespace(node: _ast.AST) -> bool:
    return last_name(node.func if isinstance(node, _ast.Call) else node) in NAMESPACES


def bindings(node: _ast.AST) -> "Iterator[tuple[str, str]]":
    """Each name that an import binds, and the end of the dotted name that it stands for."""
    if isinstance(node, _ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name[-TEXT_MAX:]) if alias.asname else (top, top)
    elif isinstance(node, _ast.ImportFrom):
        module = ("." * node.level + (node.module or ""))[-TEXT_MAX:]
        for alias in node.names:
            yield alias.asname or alias.name, f"{module}.{alias.name}"


def start_of(node: _ast.AST) -> "tuple[int, int]":
    """For an attribute this is within its own name, so that chains read left to right. The name
    may be spelled with other letters than the tree has, so only column_of() can find its start."""
    if isinstance(node, _ast.Attribute) and node.end_lineno and node.end_col_offset:
        return node.end_lineno, node.end_col_offset - 1
    return getattr(node, "lineno", 1), getattr(node, "col_offset", 0)


class Proof:
    """What the names of a whole program certainly mean. Any doubt, in any scope, spoils a name."""

    def __init__(self, tree: _ast.AST) -> None:
        self.meanings: dict[str, str] = {}
        self.spans: dict[str, list[tuple[tuple[int, int], tuple[int, int]]]] = {}
        self.rebound: set[str] = set()
        self.assigned_attributes = {"__class__"}
        self.hopeless = False
        for node in walk(tree):
            self.note_bindings(node)
            if not isinstance(node, _ast.ClassDef):  # whose names its methods can't see
                for field in ("body", "orelse", "finalbody"):
                    self.note_block(getattr(node, field, None))

    def note_bindings(self, node: _ast.AST) -> None:
        for name, meaning in bindings(node):
            if self.meanings.setdefault(name, meaning) != meaning:
                self.rebound.add(name)
            self.hopeless |= name == "*" or meaning.rpartition(".")[2] in REBINDERS
        if isinstance(node, (_ast.Name, _ast.Attribute)):
            name = last_name(node)
            self.hopeless |= name in REBINDERS
            if not isinstance(node.ctx, _ast.Load):
                self.hopeless |= name == "__class__"
                names = self.rebound if isinstance(node, _ast.Name) else self.assigned_attributes
                names.add(name)
        elif not isinstance(node, (_ast.alias, _ast.keyword)):
            # Definitions, parameters, handlers, patterns and type parameters.
            for field in ("name", "arg", "rest"):
                if isinstance(getattr(node, field, None), str):
                    self.rebound.add(getattr(node, field))

    def note_block(self, block: object) -> None:
        """An import has certainly run for the rest of its own block, and nowhere else."""
        if isinstance(block, list) and block:
            end = (block[-1].end_lineno, block[-1].end_col_offset)
            for statement in block:
                for name, _ in bindings(statement):
                    self.spans.setdefault(name, []).append((start_of(statement), end))

    def resolve(self, node: _ast.AST) -> str:
        parts = name_parts(node)
        if self.hopeless or not parts or parts[0] in self.rebound:
            return ""
        root, here = parts[0], start_of(node)
        if root not in self.meanings:
            meaning = "builtins." + root if hasattr(builtins, root) else ""
        elif any(start < here < end for start, end in self.spans.get(root, ())[:FINDINGS_MAX]):
            meaning = self.meanings[root]
        else:
            meaning = ""
        parts[:1] = meaning.split(".")
        return ".".join(parts) if meaning and self.assigned_attributes.isdisjoint(parts) else ""


class Review:
    """Collects the findings of one tree."""

    def __init__(self, tree: _ast.AST, rules: Rules, allow: "frozenset[str]") -> None:
        self.tree = tree
        self.rules = rules
        self.allow = allow | {"builtins." + name for name in allow if "." not in name}
        self.proof: Proof | None = None
        # For each name, the watched names that were imported as it.
        self.imported: dict[str, set[str]] = {}
        self.callees: set[_ast.AST] = set()
        self.findings: list[Finding] = []

    def run(self, marks: "bytes | None") -> "list[Finding]":
        nodes = walk(self.tree, marks)
        imports = [node for node in nodes if isinstance(node, (_ast.Import, _ast.ImportFrom))]
        for statement in imports:
            for name, meaning in bindings(statement):
                original = meaning.rpartition(".")[2]
                if original.encode() in self.rules.words:
                    self.imported.setdefault(name, set()).add(original)
        # Under another name, its uses are on lines that look innocent.
        if marks is not None and any(self.imported[name] != {name} for name in self.imported):
            nodes = walk(self.tree)
        for node in nodes:
            visit = VISITS.get(type(node).__name__)
            if visit:
                getattr(self, visit)(node)
        return self.findings

    def report(self, node: _ast.AST, text: str) -> None:
        self.findings.append((*start_of(node), text[:TEXT_MAX]))

    def names_of(self, node: _ast.AST) -> "set[str]":
        """The names that a function may go by: as written, and as it was imported."""
        originals = self.imported.get(node.id, ()) if isinstance(node, _ast.Name) else ()
        return {*originals, last_name(node)}

    def is_exempt(self, node: _ast.AST) -> bool:
        if not self.allow:
            return False
        self.proof = self.proof or Proof(self.tree)
        return self.proof.resolve(node) in self.allow

    def report_use(self, node: _ast.AST, spelling: str) -> None:
        if not self.is_exempt(node):
            called = node in self.callees
            self.report(node, f"call {spelling}()" if called else f"reference to {spelling}")

    def visit_import(self, node: _ast.Import) -> None:
        for alias in node.names:
            if self.rules.denies_import(alias.name):
                self.report(node, f"import {alias.name}")

    def visit_import_from(self, node: _ast.ImportFrom) -> None:
        module = "" if node.level else (node.module or "")[:TEXT_MAX]
        if self.rules.denies_import(module):
            self.report(node, f"from {module} import ...")
            return
        for alias in node.names:
            if alias.name in self.rules.carried or alias.name in self.rules.walks:
                self.report(node, f"from {module or '.'} import {alias.name}")

    def visit_name(self, node: _ast.Name) -> None:
        if node.id in self.rules.walks:
            self.report(node, f"access to {node.id}")
        if not isinstance(node.ctx, _ast.Load):
            return
        listed = self.rules.calls.intersection(self.imported.get(node.id, ()))
        if listed:
            self.report_use(node, min(listed))
        # A variable of the program's own, such as `load`, is no finding until it is called.
        elif node.id in self.rules.calls and (node in self.callees or hasattr(builtins, node.id)):
            self.report_use(node, node.id)

    def visit_attribute(self, node: _ast.Attribute) -> None:
        if node.attr.encode() not in self.rules.words:
            return
        if node.attr in self.rules.walks:
            self.report(node, f"access to .{node.attr}")
        elif not isinstance(node.ctx, _ast.Load):
            return
        elif node.attr in self.rules.calls:
            self.report_use(node, "." + node.attr)
        elif node.attr in self.rules.carried and name_parts(node)[:1] != ["self"]:
            self.report(node, f"access to .{node.attr}")

    def visit_call(self, node: _ast.Call) -> None:
        self.callees.add(node.func)
        for name in self.names_of(node.func):
            if name in IMPORTERS:
                self.visit_importer(node)
            elif name in LOOKUPS:
                arguments = [*node.args, *[keyword.value for keyword in node.keywords]]
                for argument in arguments[LOOKUPS[name]]:
                    self.visit_lookup(node, constant_text(argument))
        if isinstance(node.func, _ast.Attribute) and is_namespace(node.func.value) and node.args:
            self.visit_lookup(node, constant_text(node.args[0]))

    def visit_importer(self, node: _ast.Call) -> None:
        for argument in node.args[:1] or [k.value for k in node.keywords if k.arg == "name"]:
            if self.rules.denies_import(constant_text(argument)):
                self.report(argument, f"import {constant_text(argument)}")

    def visit_subscript(self, node: _ast.Subscript) -> None:
        if is_namespace(node.value):
            name = constant_text(node.slice)
            if isinstance(node.ctx, _ast.Load) or name in self.rules.walks:
                self.visit_lookup(node, name)

    def visit_pattern(self, node: _ast.AST) -> None:
        self.visit_lookup(node, ".".join(vars(node)["kwd_attrs"]))

    def visit_lookup(self, node: _ast.AST, dotted: str) -> None:
        """Attributes that are named by a string."""
        for name in dotted.split("."):
            if name in self.rules.walks or name in self.rules.carried:
                self.report(node, f"access to .{name}")
            elif name in self.rules.calls:
                called = node in self.callees
                self.report(node, f"call .{name}()" if called else f"reference to .{name}")


VISITS = {
    "Import": "visit_import",
    "ImportFrom": "visit_import_from",
    "Name": "visit_name",
    "Attribute": "visit_attribute",
    "Call": "visit_call",
    "Subscript": "visit_subscript",
    "MatchClass": "visit_pattern",
}


def declared_coding(source: bytes) -> "tuple[int, str]":
    """The line and the name of a coding declaration, or line 0."""
    for number, line in enumerate(source.splitlines()[:2], 1):
        if line.strip() and not line.lstrip().startswith(b"#"):
            break
        for rest in line.split(b"coding")[1:]:
            rest, sign = rest[1:].lstrip(b" \t"), rest[:1]
            name = rest[: len(rest) - len(rest.lstrip(NAME_BYTES + b"-."))]
            if sign in (b":", b"=") and name:
                return number, name.decode()
    return 0, "utf-8"


def column_of(line: bytes, offset: int) -> int:
    """Of the name that the byte at `offset` is part of, or else of that byte."""
    before = line[:offset]
    if not line[offset : offset + 1].strip(NAME_BYTES + NOT_ASCII):
        before = before.rstrip(NAME_BYTES + NOT_ASCII)
    return len(before.decode("utf-8", "replace")) + 1


def finish(source: bytes, findings: "list[Finding]") -> "list[Finding]":
    """Adds a misleading coding line, sorts, caps, and turns byte offsets into columns."""
    number, coding = declared_coding(source)
    try:
        text = source.decode(coding, "replace")
    except (LookupError, ValueError):  # a spelling that only the parser knows, such as utf-8-unix
        text = source.decode("utf-8", "replace")
    if number and text.encode("ascii", "ignore") != source.translate(None, NOT_ASCII):
        findings.append((number, 0, f"coding line {coding[:40]} changes how the source reads"))
    findings.sort(key=lambda finding: finding[:2])
    lines = text.lstrip("\ufeff").encode("utf-8", "replace").splitlines()
    result = [
        (line, column_of(b"".join(lines[line - 1 : line]), offset), message)
        for line, offset, message in findings[: FINDINGS_MAX + 1]
    ]
    if len(findings) > FINDINGS_MAX:
        result[-1] = (*result[-1][:2], f"and {len(findings) - FINDINGS_MAX} more")
    return result


def review(
    source: bytes, path: str, rules: Rules, allow: "frozenset[str]", marks: "bytes | None"
) -> "tuple[_ast.AST, list[Finding]]":
    tree = compile(source, path, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
    findings = Review(tree, rules, allow).run(marks)
    return tree, finish(source, findings) if findings or marks is None else []
