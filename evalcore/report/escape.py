"""Escape a user's text for each place where it could be mistaken for markup."""

import html
import re
import string
from functools import cache

from pylatexenc.latexencode import unicode_to_latex

# pylatexenc also has commands that need fontenc or amssymb, and those would stop a paper that loads neither from
# compiling. So it gets only the characters that plain pdfLaTeX can print.
_LATIN = {chr(code) for code in range(0xC0, 0x180)} - set("ÐÞðþĄąĐđĘęĦħĮįĸŉŊŋŦŧŲųſ")
_GREEK = set("αβγδεζηθικλμνξοπρςστυφχψωΓΔΘΛΞΠΣΦΨΩ")
_PRINTABLE = set(string.printable) | _LATIN | _GREEK | set("†‡§¶°‖≠±—‘’“”→≤≥⇓∼△▽≈≡⊗")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_OWN_LATEX = {
    # pylatexenc leaves these five as they are, or prints another sign. After a row's \\, a bracket or a star would be
    # read as its argument.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "|": r"{\textbar}",
    '"': r"\texttt{\char34}",
    # These are how authors write them, and they are common in our tables.
    "–": "--",
    "−": "$-$",
    # Marks of our tables for which it has no command that works without a package.
    "▲": r"$\uparrow$",
    "▼": r"$\downarrow$",
    "↗": r"$\nearrow$",
    "↘": r"$\searrow$",
    "◊": r"$\diamond$",
}


@cache
def _latex_character(character: str) -> str:
    is_printable = character in _PRINTABLE
    return _OWN_LATEX.get(character) or (unicode_to_latex(character) if is_printable else f"U+{ord(character):04X}")


def latex(text: str) -> str:
    """Escape text so that it compiles under pdfLaTeX with no package. A character with no glyph becomes U+XXXX."""
    escaped = "".join(map(_latex_character, text))
    return re.sub("-(?=-)", "-{}", escaped) if "--" in text else escaped  # Two hyphens would print as one dash.


def markdown(text: str) -> str:
    """Escape the characters that have a meaning in CommonMark or its tables."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", text)


def spreadsheet(text: str) -> str:
    """Put an apostrophe before a CSV field that a spreadsheet would take for a formula. A number is none."""
    if _NUMBER.fullmatch(text):
        return text
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def attribute(text: str) -> str:
    """Escape text for an HTML attribute on a page.

    Streamlit drops an attribute that holds the end of a tag or a comment, such as -->, even if it is escaped.
    So an invisible character goes inside each angle bracket.
    """
    return html.escape(text.replace("<", "<\N{WORD JOINER}").replace(">", "\N{WORD JOINER}>"))


def chart(text: str) -> str:
    """Escape text for Plotly, which reads some HTML in every label, %{…} in templates and $…$ as mathematics."""
    for character, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("%", "&#37;"), ("$", "&#36;")):
        text = text.replace(character, entity)
    return text
