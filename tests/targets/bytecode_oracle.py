"""Lists the statements of a source from its syntax tree alone, as an independent check on the bytecode reader."""

import ast

MOST_KEYWORDS = 15  # a call with more may be compiled as if it used `**`


def expected_statements(source):
    finder = Finder()
    finder.visit(ast.parse(source))
    return finder.found


class Finder(ast.NodeVisitor):
    """An expression is given as the list of spellings that would be right for it; unknown is always right."""

    def __init__(self):
        self.found = []
        self.class_name = ""
        self.lines = None
        self.assigned = {}  # a target node's value, where the source pairs them

    def mangled(self, name):
        private = self.class_name and name.startswith("__") and not name.endswith("__")
        return f"_{self.class_name}{name}" if private else name

    def spellings(self, node):
        if isinstance(node, ast.Name):
            return [self.mangled(node.id)]
        if isinstance(node, ast.Attribute):
            return [f"{owner}.{self.mangled(node.attr)}" for owner in self.spellings(node.value)]
        if isinstance(node, ast.Subscript):
            return [f"{container}[]" for container in self.spellings(node.value)]
        if isinstance(node, ast.Call):
            return [f"{callee}()" for callee in self.spellings(node.func)]
        if isinstance(node, ast.NamedExpr):
            return self.spellings(node.value)
        # The compiler may copy the rest of a statement into each branch.
        if isinstance(node, ast.IfExp):
            return self.spellings(node.body) + self.spellings(node.orelse)
        if isinstance(node, ast.BoolOp):
            return [spelling for value in node.values for spelling in self.spellings(value)]
        return []

    def add(self, action, targets, values, plain=False, unpacks=False):
        self.found.append(
            {"lines": self.lines, "action": action, "targets": targets, "values": values}
            | {"plain": plain, "unpacks": unpacks}
        )

    def add_store(self, action, target, value):
        values = [self.spellings(value)]
        if isinstance(target, ast.Subscript):
            values.append(self.spellings(target.slice))
            action, target = "set item", target.value
        self.add(action, self.spellings(target), values, plain=is_plain(target))

    def visit(self, node):
        outer = self.lines
        if isinstance(node, (ast.stmt, ast.ExceptHandler)):
            self.lines = header_lines(node)
        super().visit(node)
        if isinstance(getattr(node, "ctx", None), ast.Store) and node in self.assigned:
            self.add_store(*self.assigned[node])
        elif isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store):
            self.add_store("assign", node, None)
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Del):
            self.add("delete item", self.spellings(node.value), [self.spellings(node.slice)], is_plain(node.value))
        self.lines = outer

    def pair(self, target, value):
        if not isinstance(target, (ast.Tuple, ast.List)):
            self.assigned[target] = ("assign", target, value)
        elif isinstance(value, (ast.Tuple, ast.List)):
            for inner_target, inner_value in zip(target.elts, value.elts):
                if not isinstance(inner_target, ast.Starred):
                    self.pair(inner_target, inner_value)

    def visit_Assign(self, node):
        for target in getattr(node, "targets", None) or [node.target]:
            self.pair(target, node.value)
        self.generic_visit(node)

    visit_NamedExpr = visit_Assign

    def visit_AnnAssign(self, node):
        if node.value:
            self.visit_Assign(node)

    def visit_comprehension(self, node):
        if isinstance(node.iter, (ast.Tuple, ast.List)) and len(node.iter.elts) == 1:  # compiled as an assignment
            self.pair(node.target, node.iter.elts[0])
            self.generic_visit(node)
        else:
            self.visit_For(node)

    def visit_For(self, node):
        self.pair(node.target, ast.Subscript(node.iter, ast.Constant(0), ast.Load()))
        self.generic_visit(node)

    def visit_AugAssign(self, node):
        self.assigned[node.target] = ("augment", node.target, node.value)
        self.generic_visit(node)

    def visit_Call(self, node):
        arguments = node.args + [
            keyword.value if keyword.arg else ast.Starred(keyword.value) for keyword in node.keywords
        ]
        unpacks = len(node.keywords) > MOST_KEYWORDS or any(isinstance(argument, ast.Starred) for argument in arguments)
        values = [self.spellings(argument) for argument in arguments]
        self.add("call", self.spellings(node.func), values, is_plain(node.func), unpacks)
        self.generic_visit(node)

    def visit_Raise(self, node):
        self.add("raise", self.spellings(node.exc), [], is_plain(node.exc))
        self.generic_visit(node)

    def visit_alias(self, node):
        self.add("assign", [self.mangled(node.asname or node.name.split(".")[0])], [[]])

    def visit_ExceptHandler(self, node):
        if node.name:
            self.add("assign", [self.mangled(node.name)], [[]])
        self.generic_visit(node)

    visit_TypeVar = visit_TypeVarTuple = visit_ParamSpec = visit_ExceptHandler

    def visit_Match(self, node):
        for part in (part for case in node.cases for part in ast.walk(case.pattern)):
            name = getattr(part, "name", None) or getattr(part, "rest", None)
            if name:
                self.add("assign", [self.mangled(name)], [self.spellings(node.subject)])
        self.generic_visit(node)

    def visit_FunctionDef(self, node):
        value = []
        for decorator in reversed(node.decorator_list):
            self.add("call", self.spellings(decorator), [value])
            value = [f"{callee}()" for callee in self.spellings(decorator)]
        self.add("assign", [self.mangled(node.name)], [value])
        outer = self.class_name
        if isinstance(node, ast.ClassDef):
            self.class_name = node.name.lstrip("_")
        self.generic_visit(node)
        self.class_name = outer

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef


def is_plain(node):
    return is_plain(node.value) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name)


def header_lines(node):
    """The first and last line of a statement, without the block that it opens."""
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    last = max(node.lineno, node.body[0].lineno) if hasattr(node, "body") else node.end_lineno
    return first, last
