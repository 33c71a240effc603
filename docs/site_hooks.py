"""The built site holds only `docs/`, so there a link to another file becomes that file's path."""

import posixpath
import re

LINK = re.compile(r"\[([^\[\]]+)\]\((\.\./[^)#\s]*)[^)\s]*\)")


def on_page_markdown(markdown, page, **_):
    folder = posixpath.join("docs", posixpath.dirname(page.file.src_uri))

    def rewrite(link):
        text, path = link[1], posixpath.normpath(posixpath.join(folder, link[2]))
        if path.startswith("docs/"):
            return link[0]
        return f"`{path}`" if path.endswith(text.strip("`/")) else f"{text} (`{path}`)"

    return LINK.sub(rewrite, markdown)
