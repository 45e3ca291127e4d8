"""Escape a user's text for each place where it could be mistaken for markup."""

import re
import string

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    # After a row's \\, either would be read as its argument.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "¶": r"\P{}",
    "°": r"\textdegree{}",
    "‖": r"$\|$",
    "≠": r"$\neq$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "–": "--",
    "—": "---",
    "‘": "`",
    "’": "'",
    "“": "``",
    "”": "''",
    "→": r"$\to$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "▲": r"$\uparrow$",
    "▼": r"$\downarrow$",
    "⇓": r"$\Downarrow$",
    "∼": r"$\sim$",
    "△": r"$\bigtriangleup$",
    "▽": r"$\bigtriangledown$",
    "≈": r"$\approx$",
    "≡": r"$\equiv$",
    "◊": r"$\diamond$",
    "⊗": r"$\otimes$",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon"
_LATEX |= {
    chr(ord("α") + index): "o" if name == "o" else f"$\\{name}$"
    for index, name in enumerate([*_GREEK.split(), "phi", "chi", "psi", "omega"])
} | {"Δ": r"$\Delta$", "Σ": r"$\Sigma$"}
_IN_EVERY_FONT = set(string.printable) | set(
    "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿŁłŒœŠšŽžČčćńśźżřěğşıő"
)


def latex(text: str) -> str:
    """Compiles under pdfLaTeX with no package. A character that it has no glyph for is spelt as U+XXXX."""
    escaped = "".join(_LATEX.get(c) or (c if c in _IN_EVERY_FONT else f"U+{ord(c):04X}") for c in text)
    return escaped if "--" not in text else re.sub("-(?=-)", "-{}", escaped)


def markdown(text: str) -> str:
    """Escape the characters that have a meaning in CommonMark or its tables."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", text)


def spreadsheet(text: str) -> str:
    """Put an apostrophe before a CSV field that a spreadsheet would take for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def chart(text: str) -> str:
    """Escape text for Plotly, which reads some HTML in every label, %{…} in templates and $…$ as mathematics."""
    for character, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("%", "&#37;"), ("$", "&#36;")):
        text = text.replace(character, entity)
    return text
