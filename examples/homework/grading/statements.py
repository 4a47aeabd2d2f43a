"""Split code into top-level statements, so that a syntax error affects only one of them."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

# A line that is indented, empty or a comment, or that cannot begin a statement.
# One stray space before `def` is an error in that function, not in the one above.
CONTINUATION_LINE = re.compile(r"(?! def )[\s#)\]}]|(else|elif|except|finally)\b")
INCOMPLETE_LINE = re.compile(r"(@.*|[^#]*\\)\n")  # a decorator, or a line that ends with \
UNCLOSED_ERROR = re.compile("was never closed|triple-quoted")
IPYTHON_COMMAND = re.compile(r"^([ \t]*)(![^=\n]|%\S)(.*\\\n)*.*", re.MULTILINE)
DEFINED_NAME = re.compile(r"(?:@.*\n)* ?(?:def +|class +|(?=\w+ *=))(\w+)")
STUB_LINE = re.compile(r"raise\b|(pass|\.\.\.)$")


@dataclass(frozen=True)
class Statement:
    line_number: int
    text: str
    tree: ast.stmt | SyntaxError

    @property
    def name(self) -> str:
        """The name that it defines, or "". This reads the text, which may not parse."""
        match = DEFINED_NAME.match(self.text)
        return match[1] if match else ""

    @property
    def is_stub(self) -> bool:
        """Whether this is a function without an implementation, as in the template."""
        if not isinstance(self.tree, ast.FunctionDef):
            return False
        body = self.tree.body[1:] if ast.get_docstring(self.tree) else self.tree.body
        return all(STUB_LINE.match(ast.unparse(line)) for line in body)


def parse_code(text: str, line_offset: int = 0) -> list[ast.stmt] | SyntaxError:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("\n" * line_offset + text).body
    except SyntaxError as error:
        return error


def split_chunks(code: str) -> list[str]:
    """Split `code` before each line that looks like the start of a statement."""
    chunks = [""]
    previous_line = ""
    for line in re.findall(r".*\n", code + "\n"):
        continues = CONTINUATION_LINE.match(line) and not previous_line.startswith("import ")
        if not continues and not INCOMPLETE_LINE.fullmatch(previous_line):
            chunks.append("")
        chunks[-1] += line
        previous_line = line
    return chunks


def take_statement(chunks: list[str]) -> str:
    """Remove and return the first chunk, with those that close its brackets or its string."""
    for count in range(1, len(chunks) + 1):
        text = "".join(chunks[:count])
        trees = parse_code(text)
        if isinstance(trees, list):
            del chunks[:count]
            return text
        if not UNCLOSED_ERROR.search(trees.msg):
            break
    return chunks.pop(0)


def split_statements(code: str) -> Iterator[Statement]:
    """Yield the statements of `code`, including those that do not parse."""
    chunks = [code] if isinstance(parse_code(code), list) else split_chunks(code)
    line_offset = 0
    while chunks:
        text = take_statement(chunks)
        trees = parse_code(text, line_offset)
        if isinstance(trees, SyntaxError):
            trees = parse_code(IPYTHON_COMMAND.sub(r"\1pass", text), line_offset)
        if isinstance(trees, SyntaxError):
            yield Statement(line_offset + 1, text, trees)
        else:
            yield from (Statement(tree.lineno, ast.unparse(tree), tree) for tree in trees)
        line_offset += text.count("\n")


def parse_parameters(text: str) -> list[str]:
    """Return the parameter names in the text of a function, which may have a syntax error."""
    header = re.sub(r"#.*|\[.*?\]", "", text).partition(")")[0]
    return re.findall(r"[(,]\s*([\w*/]+)", header)
