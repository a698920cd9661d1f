"""Writing a part's table into docs/performance.md, between the two comments that name the part."""

import threading
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "docs"
_one_writer = threading.Lock()


def replace_table(part: str, table: str) -> None:
    page, start, end = FOLDER / "performance.md", f"<!-- {part} -->\n", f"<!-- /{part} -->"
    with _one_writer:
        before, _, rest = page.read_text(encoding="utf-8").partition(start)
        _, has_place, after = rest.partition(end)
        if not has_place:
            raise SystemExit(f"{page} has no place for the table of {part}. Add {start.strip()} and {end}.")
        page.write_text(f"{before}{start}{table}\n{end}{after}", encoding="utf-8")
