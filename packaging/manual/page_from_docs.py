"""Usage: page_from_docs.py NAME SECTION VERSION SUMMARY <PAGE.md

Turns a page of docs/ into a man page. A table becomes a list of entries, since its cells are too wide for a
terminal.
"""

import re
import sys
from collections.abc import Iterator

PAGES = {"copyplan": "1", "copyplan.yaml": "5", "copypland": "8"}


def literal(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq").replace("…", "...")


def prose(text: str) -> str:
    unlinked = re.sub(r"\[([^]]+)\]\(([^)#]+)[^)]*\)", r"\1 (\2)", text)
    return re.sub(r"`([^`]+)`", r"\\fB\1\\fR", literal(unlinked))


def entries(lines: list[str]) -> Iterator[str]:
    heads, _, *rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines)
    yield from (".PP", f"\\fI{prose(heads[0])}\\fR:")
    for term, *details, meaning in rows:
        yield from (".TP", prose(term), prose(meaning))
        for head, detail in zip(heads[1:-1], details, strict=True):
            yield prose(f"{head}: {detail}.")


def blocks(markdown: str) -> Iterator[str]:
    for index, part in enumerate(re.split(r"^```.*\n", markdown, flags=re.MULTILINE)):
        if index % 2:
            yield from (".IP", ".EX", *map(literal, part.splitlines()), ".EE")
            continue
        for block in filter(None, map(str.strip, part.split("\n\n"))):
            if block.startswith("# "):
                yield ".SH DESCRIPTION"
            elif block.startswith("#"):
                yield ".SH " + literal(block.lstrip("# ").replace("`", "").upper())
            elif block.startswith("|"):
                yield from entries(block.splitlines())
            elif block.startswith("- "):
                for item in block[2:].split("\n- "):
                    yield from (".IP \\(bu 2", prose(" ".join(item.split())))
            else:
                yield from (".PP", prose(" ".join(block.split())))


def main() -> None:
    name, section, version, summary = sys.argv[1:]
    print(f'.TH {name.upper()} {section} "" "copyplan {version}"')
    print(".nr HY 0", ".nh", ".ad l", ".SH NAME", f"{name} \\- {summary}", sep="\n")
    print(*blocks(sys.stdin.read()), ".SH SEE ALSO", sep="\n")
    print(*(f".BR {page} ({number})," for page, number in PAGES.items() if page != name), sep="\n")
    print("and the pages in\n.IR /usr/share/doc/copyplan .")


if __name__ == "__main__":
    main()
