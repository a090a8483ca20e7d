"""A comparison's tables for a paper, a README or a spreadsheet. Each has a row a system."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from trl_vlm_halluc.data.files import write_csv
from trl_vlm_halluc.errors import InputError, listed
from trl_vlm_halluc.evaluation.comparison import Comparison
from trl_vlm_halluc.evaluation.tables import ScoreTable
from trl_vlm_halluc.metrics import Estimate
from trl_vlm_halluc.storage import StrPath

_SUFFIXES = (".tex", ".md", ".csv")
_LATEX = str.maketrans(
    {sign: rf"\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[*"}  # at the start of a row, these would belong to the \\ before it
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def table_format(path: StrPath) -> str:
    if (suffix := Path(path).suffix.lower()) not in _SUFFIXES:
        raise InputError(f"The suffix of {path} chooses the table's format, and must be one of {listed(_SUFFIXES)}.")
    return suffix


def write_table(comparison: Comparison, path: StrPath, *, overwrite: bool = False) -> None:
    """Write the scores and paired differences with their intervals: LaTeX, Markdown or CSV, by the path's suffix."""
    suffix, output = table_format(path), comparison.output(path, overwrite)
    if suffix == ".csv":
        with output.writing() as staged:
            write_csv(staged, _csv(comparison.tables))
        return
    table, note = (_latex, "% {}".format) if suffix == ".tex" else (_markdown, _markdown_text)
    output.write("\n\n".join([*map(table, comparison.tables), *map(note, map(_one_line, comparison.notes))]) + "\n")


def _rows(table: ScoreTable) -> Iterator[tuple[str, bool, dict[str, Estimate]]]:
    """The system, whether these are its differences from the first, and the estimates."""
    for system, scores in table.scores.items():
        yield system, False, scores
        if system in table.differences:
            yield system, True, table.differences[system]


def _cells(table: ScoreTable, escape: Callable[[str], str], plain: str, bold: str) -> list[list[str]]:
    """The header and the rows. `plain` and `bold` lay out a value, its low and its high."""
    rows = [["", *(escape(table.label(name)) for name in table.names)]]
    for system, signed, scores in _rows(table):
        cells = (
            (bold if signed and score.excludes_zero else plain).format(*table.numbers(name, score, signed))
            for name, score in scores.items()
        )
        rows.append(["difference" if signed else escape(system), *cells])
    return rows


def _caption(table: ScoreTable) -> str:
    return (
        f"{table.title}, {table.images} images, with 95% intervals. Differences are paired, against the first row, "
        "and bold where the interval excludes 0."
    )


def _latex(table: ScoreTable) -> str:
    cells = _cells(table, _latex_text, "${}_{{{}}}^{{{}}}$", r"$\mathbf{{{}}}_{{{}}}^{{{}}}$")
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    lines = [
        r"\begin{table*}",
        r"\centering\small\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.3}",
        rf"\caption{{{_latex_text(_caption(table))}}}",
        rf"\begin{{tabular}}{{l{'r' * len(table.names)}}}",
        *(r"\hline", header, r"\hline", *rows, r"\hline"),
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines)


def _markdown(table: ScoreTable) -> str:
    header, *rows = _cells(table, _markdown_text, "{} [{}, {}]", "**{}** [{}, {}]")
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---", *["--:"] * len(table.names)], *rows))
    return "\n".join([_markdown_text(_caption(table)), "", *lines])


def _csv(tables: Sequence[ScoreTable]) -> list[list[object]]:
    """One rectangle for all the tables, with every number in a cell of its own."""
    records = []
    for table in tables:
        for system, signed, scores in _rows(table):
            record = {"system": system, "row": "difference" if signed else "score", "table": table.title}
            numbers = {
                table.label(name) + end: float(number)
                for name, score in scores.items()
                for end, number in zip(("", " low", " high"), table.numbers(name, score), strict=True)
            }
            records.append({**record, "images": table.images, **numbers})
    header = list(dict.fromkeys(name for record in records for name in record))
    return [[*header], *([record.get(name, "") for name in header] for record in records)]


def _latex_text(text: str) -> str:
    return _one_line(text).translate(_LATEX)


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#$]", r"\\\g<0>", _one_line(text))


def _one_line(text: str) -> str:
    return " ".join(text.split()).encode(errors="replace").decode()  # a file's name need not be valid UTF-8
