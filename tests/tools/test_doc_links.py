"""Every relative link in the manual leads to a file, and every anchor to a heading."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCED = re.compile(r"^ *```.*?^ *```$", re.S | re.M)
LINK = re.compile(r"""\]\(([^)\s]+)[^)]*\)|(?:src|href)="([^"]+)"|^\[[^]]+\]: +(\S+)""", re.M)


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub names headings. A name that comes again gets a number."""
    names = []
    for heading in re.findall(r"^#+ +(.*)", prose(page), re.M):
        names.append(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-"))
    return {f"{name}-{n}" if n else name for name in names for n in range(names.count(name))}


def broken_links(page):
    for match in LINK.finditer(re.sub(r"`[^`\n]*`", "", prose(page))):
        link = match[match.lastindex]
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_every_link_resolves():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    assert {ROOT / "README.md", ROOT / "docs/concepts.md"} <= set(pages)
    broken = [f"{page.relative_to(ROOT)}: {link}" for page in pages for link in broken_links(page)]
    assert not broken, "\n".join(broken)


def test_a_missing_page_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# A run's `.venv`\n```sh\n# comment\n```\n")
    (page := tmp_path / "page.md").write_text(
        "# Top\n[a](#top) [b](other.md#a-runs-venv) [c](https://example.com) `x[0](y)`\n"
        "[`d`](gone.md) [e](other.md#comment) ![f](gone.png) [g](#bottom)\n"
    )
    assert list(broken_links(page)) == ["gone.md", "other.md#comment", "gone.png", "#bottom"]
