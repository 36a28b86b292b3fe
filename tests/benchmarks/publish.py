"""Benchmarks write their own tables into the manual, between `<!-- table: NAME -->` and `<!-- end -->`."""

import argparse
import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def section_parser(description, sections):
    """The command line of a benchmark that reads a folder of tables, and can run only some of its sections."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    return parser


def markdown(header, rows):
    lines = header, ["---"] * len(header), *rows
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(name, header, rows, write=True):
    """Print a table, and put it in the one page that has its marker."""
    table = markdown(header, rows)
    print(f"\n{name}\n{table}", flush=True)
    if not write:
        return
    marker = f"<!-- table: {name} -->"
    (page,) = (page for page in DOCS.glob("*.md") if marker in page.read_text(encoding="utf-8"))
    old = re.compile(re.escape(marker) + ".*?<!-- end -->", re.DOTALL)
    text = old.sub(lambda _: f"{marker}\n\n{table}\n\n<!-- end -->", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")
