"""Rewrites matplotlib's SVG so that it can share a page with others, and is quick to print."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring, tostring

_NAMESPACE = "http://www.w3.org/2000/svg"
# Every plot's limits hold its data, so nothing needs clipping.
_DROPPED = ("style", "clipPath", "clip-path")


def lean_svg(drawn: bytes, name: str, alt: str) -> str:
    """The same picture, described by `alt`, with ids that start with `name`.

    WeasyPrint works through every node and parses every style, so styles become attributes, and
    groups that only name things go.
    """
    (root,) = _lean(fromstring(drawn), name)
    label = "".join(letter if letter.isprintable() else " " for letter in alt)  # as XML demands
    root.attrib |= {"xmlns": _NAMESPACE, "role": "img", "aria-label": label}
    root.set("stroke-linejoin", "round")
    return tostring(root, "unicode")


def _lean(element: Element, name: str) -> Iterator[Element]:
    tag = _local(element.tag)
    if tag in _DROPPED:
        return
    children = [kept for child in element for kept in _lean(child, name)]
    attributes = _attributes(element, name)
    if tag == "g" and attributes.keys() <= {"id"}:
        yield from children
        return
    lean = Element(tag, attributes)
    lean.text = element.text if tag == "text" else None
    lean.extend(children)
    yield lean


def _attributes(element: Element, name: str) -> dict[str, str]:
    found = {_local(key): value for key, value in element.items()}
    found |= dict(re.findall(r"([\w-]+):\s*([^;]+)", found.get("style", "")))
    if found.get("transform", "").startswith("rotate(-0 "):
        del found["transform"]
    if "id" in found:
        found["id"] = f"{name}-{found['id']}"
    return {
        key: f"#{name}-{value[1:]}"
        if key == "href" and value.startswith("#")
        else value.replace("url(#", f"url(#{name}-")
        for key, value in found.items()
        if key not in _DROPPED
    }


def _local(name: str) -> str:
    return name.rpartition("}")[2]
