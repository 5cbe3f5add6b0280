"""What the two XML formats share."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tiercel.coverage.report import as_text


def element(parent: Element | None, tag: str, /, **attributes: object) -> Element:
    """Makes an element, under `parent` if there is one. An underscore in an attribute's name becomes a hyphen."""
    values = {name.replace("_", "-"): as_text(str(value)) for name, value in attributes.items()}
    return Element(tag, values) if parent is None else SubElement(parent, tag, values)


def document(root: Element) -> str:
    indent(root, " ")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}\n'
