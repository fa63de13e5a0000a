"""Lists the files of a folder, at any depth."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator


def walk(
    top: str, on_error: Callable[[OSError], None], follow_links: bool
) -> Iterator[tuple[str, bool]]:
    """Yield each path, and whether it is safe to open. A pipe is not, since it would block.

    A subfolder that is not searched is yielded too, with a slash at its end. That is a hidden
    folder, or a link to a folder if `follow_links` is off. No folder is searched twice.
    """
    seen = {os.path.realpath(top)}
    for folder, subfolders, names in os.walk(top, onerror=on_error, followlinks=follow_links):
        searched = []
        for name in sorted(subfolders):
            path = os.path.join(folder, name)
            if name.startswith(".") or (os.path.islink(path) and not follow_links):
                yield os.path.join(path, ""), False
            elif (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                searched.append(name)
        subfolders[:] = searched
        for name in sorted(names):
            path = os.path.join(folder, name)
            # A broken link counts as a file, so that opening it reports the error.
            yield path, os.path.isfile(path) or not os.path.exists(path)
