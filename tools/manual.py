"""The hooks of `make docs`, which let the same Markdown read well in the repository and as a site.

The README is the first page, and its table of pages is the menu. A file outside docs/ that a page links to
becomes a page too.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[1]

_ASSETS = ("src/setpoint/_admin/page/static/icon.svg", "tools/iframe-worker.js", "tools/manual.css")
_CODE_OR_LINK = re.compile(r"(?s:```.*?```)|`[^`\n]*`|\]\((?!\w+:|#)(?P<path>[^)#\s]+)")
_PART_OR_PAGE = re.compile(r"^\| (?:\*\*(?P<part>.+?)\*\*|\[(?P<title>.+?)\]\((?P<path>.+?)\))", re.M)


def on_config(config: MkDocsConfig) -> None:
    menu: list[Any] = [{"Overview": "index.md"}]
    pages = menu
    for row in _PART_OR_PAGE.finditer((ROOT / "README.md").read_text().partition("\n## Manual\n")[2]):
        if row["part"]:
            menu.append({row["part"]: (pages := [])})
        else:
            pages.append({row["title"]: _uri(row["path"])})
    config.nav = menu


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for path in _ASSETS:
        files.append(File.generated(config, Path(path).name, abs_src_path=str(ROOT / path)))
    waiting = ["README.md", *(f"docs/{each.src_uri}" for each in files.documentation_pages())]
    seen = set(waiting)
    while waiting:
        path = waiting.pop()
        text, linked = _relinked(path) if path.endswith(".md") else (_listing(path), set())
        inclusion = InclusionLevel.INCLUDED if path.startswith("docs/") else InclusionLevel.NOT_IN_NAV
        if (plain := files.get_file_from_path(_uri(path))) is not None:
            files.remove(plain)
        files.append(File.generated(config, _uri(path), content=text, inclusion=inclusion))
        # One that is missing is left for mkdocs to report.
        new = {each for each in linked - seen if not each.startswith("docs/") and (ROOT / each).is_file()}
        waiting += sorted(new)
        seen |= new
    return files


def _uri(path: str) -> str:
    """The place in the site of a file of the repository."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return "index.md" if path == "README.md" else path if path.endswith(".md") else f"{path}.md"


def _relinked(path: str) -> tuple[str, set[str]]:
    """A page as the site needs it, and the files that it links to."""
    linked = set()

    def rewrite(found: re.Match[str]) -> str:
        if found["path"] is None:  # in a table GitHub needs a code span's | escaped, and mkdocs shows the \
            return found[0] if found[0].startswith("```") else found[0].replace(r"\|", "|")
        linked.add(target := posixpath.normpath(posixpath.join(posixpath.dirname(path), found["path"])))
        return "](" + posixpath.relpath(_uri(target), posixpath.dirname(_uri(path)) or ".")

    return _CODE_OR_LINK.sub(rewrite, (ROOT / path).read_text()), linked


def _listing(path: str) -> str:
    language, text = Path(path).suffix.lstrip("."), (ROOT / path).read_text()
    return f"---\nsearch:\n  exclude: true\n---\n# `{path}`\n\n````{language}\n{text}````\n"
