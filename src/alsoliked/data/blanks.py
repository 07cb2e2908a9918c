"""What people and programs write in a cell to say that it has no value."""

BLANKS = [
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "none",
    "nil",
    "\\n",
    "-",
    "–",
    "—",
    "?",
    ".",
]
