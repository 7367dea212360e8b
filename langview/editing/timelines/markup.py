"""What the two XML formats share."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element


def add(parent: Element, tag: str, **attributes: object) -> Element:
    """Add a child with the attributes that are not None."""
    return ElementTree.SubElement(
        parent, tag, {key: str(value) for key, value in attributes.items() if value is not None}
    )


def add_texts(parent: Element, texts: dict[str, object]) -> Element:
    """Add a child for each text, and give the parent back."""
    for tag, text in texts.items():
        add(parent, tag).text = str(text).upper() if isinstance(text, bool) else str(text)
    return parent


def document(root: Element) -> str:
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE {root.tag}>\n{ElementTree.tostring(root, "unicode")}\n'
