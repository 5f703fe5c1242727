"""The ways in which spreadsheets save a CSV file again."""

import csv
import io
import re


def _saved(rows, delimiter=",", encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def _each(rows, change):
    return [[change(cell) for cell in row] for row in rows]


def _decimal_comma(cell):
    return cell.replace(".", ",") if re.fullmatch(r"[-+.\de]+", cell) else cell


def _shortest(cell):
    return f"{float(cell):.15G}" if re.fullmatch(r"-?\d[-+.\de]*", cell) else cell


WAYS = {
    "bom": lambda rows: _saved(rows, encoding="utf-8-sig"),
    "lf": lambda rows: _saved(rows, lineterminator="\n"),
    "cr": lambda rows: _saved(rows, lineterminator="\r"),
    "semicolons": lambda rows: _saved(_each(rows, _decimal_comma), ";"),
    "quoted_decimal_commas": lambda rows: _saved(_each(rows, _decimal_comma)),
    "utf16_tabs": lambda rows: _saved(rows, "\t", "utf-16"),
    "all_quoted": lambda rows: _saved(rows, quoting=csv.QUOTE_ALL),
    "upper_case": lambda rows: _saved(_each(rows, str.upper)),
    "fifteen_digits": lambda rows: _saved(_each(rows, _shortest)),
    "empty_rows": lambda rows: _saved([each for row in rows for each in ([], row, ["", ""])]),
    "padding": lambda rows: _saved([["", *row, "", ""] for row in _each(rows, " {} ".format)]),
    "title": lambda rows: _saved([["Résultats, 1er essai"], [], *_each(rows, _decimal_comma)], ";", "cp1252"),
}


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def save_again(path, way):
    path.write_bytes(WAYS[way](rows_of(path)))
