"""Renders blocks as GitHub's Markdown, and a table as LaTeX. Users' text is escaped."""

import html
import re
from collections.abc import Iterable, Sequence

from gpuexp.reporting.blocks import Block, Items, Table, first_few, name_text

# GitHub refuses a comment of over 65,536 characters.
_MAX_COMMENT = 65_000
_MAX_ROWS, _MAX_ITEMS, _MAX_CELL, _MAX_SENTENCE = 50, 10, 160, 600
# A word that could become markup, a link, a mention or an emoji.
_ACTIVE_WORD = re.compile(r"\S*(?:[\\`*_\[\]<>&#@$~|!]|:[^\s]|www\.)\S*")
_CLOSING_MARKS = ".,:;"
_LATEX_ESCAPES = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        # After a line's end, LaTeX would take these for its options.
        **{mark: f"{{{mark}}}" for mark in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "×": r"$\times$",
        "µ": r"$\mu$",
    }
)


def _as_code(word: re.Match[str]) -> str:
    """Unlike escaping, a code span also stops a mention from notifying someone."""
    text = word[0].rstrip(_CLOSING_MARKS)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " if "`" in text else ""
    return f"{fence}{pad}{text}{pad}{fence}{word[0][len(text) :]}"


def _inline(text: str, most: int = _MAX_SENTENCE) -> str:
    return _ACTIVE_WORD.sub(_as_code, name_text(" ".join(text.split()), most))


def to_markdown(heading: str, blocks: Sequence[Block]) -> str:
    """A comment for a pull request. If it would be too long, detail tables are dropped first."""
    texts, room = list(map(_block_markdown, blocks)), _MAX_COMMENT
    is_detail = [isinstance(block, Table) and block.is_detail for block in blocks]
    for index in sorted(range(len(texts)), key=is_detail.__getitem__):
        if (room := room - len(texts[index]) - 2) < 0:
            texts[index] = ""
    note = "Some parts are left out, to fit a comment." if room < 0 else ""
    return "\n\n".join(filter(None, [f"### {heading}", *texts, note]))


def _block_markdown(block: Block) -> str:
    if isinstance(block, Table):
        text = table_markdown(block.head(_MAX_ROWS))
        if not block.is_detail:
            return text
        title = html.escape(name_text(block.title, _MAX_CELL))
        title = f"<code>{title}</code>" if _ACTIVE_WORD.search(title) else title
        return f"<details><summary>{title}</summary>\n\n{text}\n\n</details>"
    if isinstance(block, Items):
        bullets = "\n".join(f"- {_inline(line)}" for line in first_few(block.lines, _MAX_ITEMS))
        return bullets and f"{_inline(block.title)}\n\n{bullets}".strip()
    return _inline(block if isinstance(block, str) else block.text + block.rest)


def table_markdown(table: Table) -> str:
    columns = table.labels | table.numbers | table.trailing
    rows = zip(*columns.values(), strict=True)
    rules = ["--:" if heading in table.numbers else "---" for heading in columns]
    return "\n".join([*map(_markdown_row, [columns, rules, *rows]), "", table.caption]).strip()


def _markdown_row(cells: Iterable[str]) -> str:
    texts = (_inline(cell, _MAX_CELL).replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(texts)} |"


def _latex_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_ESCAPES)


def _latex_row(cells: Iterable[str]) -> str:
    return rf"    {' & '.join(map(_latex_text, cells))} \\"


def table_latex(table: Table) -> str:
    columns = table.labels | table.numbers
    caption = f"{table.title.removesuffix('.')}. {table.caption}"
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"  \centering",
        rf"  \caption{{{_latex_text(caption)}}}",
        rf"  \begin{{tabular}}{{{'l' * len(table.labels)}{'r' * len(table.numbers)}}}",
        r"    \toprule",
        _latex_row(columns),
        r"    \midrule",
        *map(_latex_row, zip(*columns.values(), strict=True)),
        r"    \bottomrule",
        r"  \end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
