"""Quotes the line that a finding blames: only if the process runs that very line, and without its secrets."""

import io
import keyword
import re
import tokenize
import unicodedata
from collections.abc import Callable, Iterator
from itertools import pairwise
from tokenize import TokenInfo

from leakhunt.diagnose.blame.bytecode import Statement, statements
from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.finding import Source
from leakhunt.heap.code import Code
from leakhunt.heap.lines import lines_of

LINE_LIMIT = 200
HIDDEN = "..."
STRING = re.compile(r"""(?P<open>(?P<prefix>\w*)(?P<quote>'''|\"\"\"|'|"))(?P<text>.*)(?P=quote)""", re.DOTALL)
FORMATTED = re.compile("r?[ft]r?", re.IGNORECASE)
# From 3.12 a formatted string is several tokens, the first and last of which have names such as FSTRING_START.
OPENS_STRING, CLOSES_STRING = "STRING_START", "STRING_END"
LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)
# A `case` binds the subject of its `match`, and a definition or a decorator takes what decorators return.
TAKE_VALUE_FROM_ABOVE = ("case", "@", "def", "async", "class")

LogicalLine = list[TokenInfo]


def quote(loaded: LoadedCode, source: Source, text: str) -> str | None:
    """`text` is the whole file as it is now. A string literal is shown where a dict key would be."""
    try:
        by_line = {number: tokens for tokens in _logical_lines(text) for number in _span(tokens)}
    except (tokenize.TokenError, SyntaxError, ValueError):
        return None
    release = loaded.snapshot.release[:2]
    in_file = filter(None, map(loaded.snapshot.code, loaded.codes_in({source.filename})))
    codes = [code for code in in_file if source.line in lines_of(code, release)]
    if source.line not in by_line or not codes or not all(_is_source_of(code, release, by_line) for code in codes):
        return None
    if not _has_only_names_of(codes, by_line[source.line]):
        return None
    has_values = len(loaded.snapshot.values) > 0
    shown = _spell(by_line[source.line], source.line, lambda literal: has_values or loaded.is_name(literal))
    return shown[:LINE_LIMIT] or None


def _logical_lines(text: str) -> Iterator[LogicalLine]:
    """Without comments, and with each string as one token."""
    line: LogicalLine = []
    physical = io.StringIO(text).readlines()
    opened: list[TokenInfo] = []
    for token in tokenize.generate_tokens(iter(physical).__next__):
        kind = tokenize.tok_name[token.type]
        if kind.endswith(OPENS_STRING):
            opened.append(token)
        elif kind.endswith(CLOSES_STRING):
            first = opened.pop()
            if not opened:
                line.append(_as_one_string(physical, first, token))
        elif opened or token.type in LAYOUT:
            continue
        elif token.type == tokenize.NEWLINE:
            yield line
            line = []
        else:
            line.append(token)


def _as_one_string(physical: list[str], first: TokenInfo, last: TokenInfo) -> TokenInfo:
    *before, final = physical[first.start[0] - 1 : last.end[0]]
    string = "".join([*before, final[: last.end[1]]])[first.start[1] :]
    return TokenInfo(tokenize.STRING, string, first.start, last.end, first.line)


def _span(tokens: LogicalLine) -> range:
    return range(tokens[0].start[0], tokens[-1].end[0] + 1) if tokens else range(0)


def _is_source_of(code: Code, release: tuple[int, int], by_line: dict[int, LogicalLine]) -> bool:
    """Whether the file has the code's header, and each name that its bytecode uses, on the lines where it has them."""
    if code.name.isidentifier() and not code.name.startswith("__annotate"):
        header = by_line.get(code.first_line, [])
        if not header or not (header[0].string == "@" or _has_name(header, code.name)):
            return False
    return all(
        _has_name(by_line.get(statement.line, []), name)
        for statement in statements(code, release)
        for name in _written_names(statement, by_line.get(statement.line, []))
    )


def _has_only_names_of(codes: list[Code], tokens: LogicalLine) -> bool:
    """Whether the code knows each name on the line. It keeps none for keyword arguments, nor for annotations."""
    words = [token.string for token in tokens]
    is_annotated = not keyword.iskeyword(words[0]) and ":" in words[: words.index("=") if "=" in words else 0]
    if is_annotated or words[0] in (*TAKE_VALUE_FROM_ABOVE, "match", "import", "from"):
        return True
    known = {name for code in codes for name in (*code.names, *code.variables)}
    used = [
        unicodedata.normalize("NFKC", token.string)
        for token, following in pairwise([*tokens, tokens[0]])
        if token.type == tokenize.NAME and following.string != "=" and not _touches_string(token, tokens)
    ]
    return all(word in known or keyword.iskeyword(word) or word.startswith("__") for word in used)


def _touches_string(name: TokenInfo, tokens: LogicalLine) -> bool:
    """Then it is a prefix or a part of a string, in syntax that is newer than this tokenizer."""
    return any(each.type == tokenize.STRING and (each.start == name.end or each.end == name.start) for each in tokens)


def _written_names(statement: Statement, tokens: LogicalLine) -> Iterator[str]:
    """Leaves out those that the compiler makes up, and those that it carries over from a line above."""
    expressions = [statement.target, *statement.values]
    if tokens and tokens[0].string in TAKE_VALUE_FROM_ABOVE:
        expressions = [statement.target] if statement.action == "assign" else []
    if tokens and tokens[0].string == "assert":  # pytest compiles these to code of its own
        expressions = []
    for expression in expressions:
        for name in (expression.name, *(hop.removeprefix(".") for hop in expression.hops)):
            if name.isidentifier() and not name.endswith("__") and name != "AssertionError":
                yield name


def _has_name(tokens: LogicalLine, name: str) -> bool:
    """A formatted string may have it too. In a class, the compiler spells `__rows` as `_Table__rows`."""
    code = " ".join(token.string for token in tokens if token.type == tokenize.NAME or "{" in token.string)
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", code))
    return any(word == name or (word.startswith("__") and name.endswith(word)) for word in words)


def _spell(tokens: LogicalLine, line: int, may_show: Callable[[str], bool]) -> str:
    pieces, column = [], 0
    for before, token in pairwise([tokens[0], *tokens]):
        string = STRING.fullmatch(token.string) if token.type == tokenize.STRING else None
        if token.start[0] <= line <= token.end[0]:
            pieces.append(" " * (token.start[1] - column) if token.start[0] == line else "")
            column = token.end[1]
            if token.type == tokenize.ERRORTOKEN:
                return ""
            if string and (token.start[0] < token.end[0] or not may_show(string["text"])):
                pieces.append(string["open"] + HIDDEN + string["quote"])
            else:
                pieces.append(token.string)
        # An older tokenizer than the target's takes a quote inside the braces for the end, and a literal for code.
        prefix = before.string if before.end == token.start else ""  # a template's is a token of its own before 3.14
        if string and FORMATTED.fullmatch(string["prefix"] or prefix) and _has_open_field(string["text"]):
            pieces += [f" {HIDDEN}"] if pieces else []
            break
    return "".join(pieces).strip()


def _has_open_field(text: str) -> bool:
    """A brace in quotes may be inside a field, or the quotes may be apostrophes outside one. Either reading counts."""
    without_quoted = re.sub(r"""'[^']*'|"[^"]*\"""", "", text)
    return any(each.count("{") > each.count("}") for each in (text, without_quoted))
