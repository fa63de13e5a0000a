"""MkDocs hooks that add the README and the examples, which are outside docs/, to the site.

The pages' links are written for the repository's layout, so that they also work on GitHub.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

_ROOT = Path(__file__).resolve().parent.parent
_DOCS = _ROOT / "docs"


def _page_name(path: Path) -> str:
    """Return the name of a file's page on the site."""
    name = str(path.relative_to(_DOCS if path.is_relative_to(_DOCS) else _ROOT))
    return name if name.endswith(".md") else f"{name}.md"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for path in _ROOT.glob("*.md"):
        files.append(File.generated(config, path.name, abs_src_path=str(path)))
    for path in filter(Path.is_file, _ROOT.glob("examples/**/*")):
        code = f"```{path.suffix[1:]}\n{path.read_text()}```"
        content = f"---\nsearch: {{exclude: true}}\n---\n# {path.relative_to(_ROOT)}\n\n{code}\n"
        files.append(File.generated(config, _page_name(path), content=content))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if not (source := page.file.abs_src_path):
        return markdown

    def on_the_site(link: re.Match[str]) -> str:
        target = _page_name((Path(source).parent / link[1]).resolve())
        return "](" + os.path.relpath(target, os.path.dirname(page.file.src_uri) or ".")

    return re.sub(r"\]\((?!https:)([^)#]+)", on_the_site, markdown)
