"""Markdown and formulas as a tree of harmless elements, in which each text knows its place in the source.

An element is [tag, attributes, children], and a text is [text, start]. The page builds these one by one
and parses nothing, so a model's text can never become markup.
"""

import html
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.texmath import texmath_plugin

_LONGEST_FORMULA = 2000
_MATH_TAGS = frozenset(
    "math mrow mi mn mo mtext mspace msub msup msubsup mfrac msqrt mroot mover munder "
    "munderover mtable mtr mtd".split()
)
_PARSER = (
    MarkdownIt("js-default", {"maxNesting": 12})
    .use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True)  # $5 and $6 are prices
    .use(texmath_plugin, delimiters="brackets")
)

Node = list[Any]


def layout(source: str) -> list[Node]:
    return _Layout(source).children_of(SyntaxTreeNode(_PARSER.parse(source)))


class _Layout:
    def __init__(self, source: str) -> None:
        self._source, self._read = source, 0

    def children_of(self, parent: SyntaxTreeNode) -> list[Node]:
        return [node for child in parent.children for node in self._nodes(child)]

    def _nodes(self, node: SyntaxTreeNode) -> list[Node]:
        match node.type:
            case "text":
                return [self._text(node.content)]
            case "softbreak" | "hardbreak":
                return [["br", {}, []]]
            case "code_inline":
                return [["code", {}, [self._text(node.content)]]]
            case "fence" | "code_block":
                return [["pre", {}, [self._text(node.content)]]]
            case kind if kind.startswith("math"):
                return [self._formula(self._text(node.content), is_block=kind != "math_inline")]
            # An address would be the model's to choose, so a link or an image keeps only its words.
            case "inline" | "link" | "image":
                return self.children_of(node)
        start = {"start": node.attrs["start"]} if "start" in node.attrs else {}
        return self.children_of(node) if node.hidden else [[node.tag, start, self.children_of(node)]]

    def _text(self, text: str) -> Node:
        """Escapes change a text, which then counts as starting where the last one ended."""
        start = self._source.find(text, self._read, self._read + len(text) + 400)
        if start < 0:
            return [text, self._read]
        self._read = start + len(text)
        return [text, start]

    def _formula(self, written: Node, is_block: bool) -> Node:
        if len(written[0]) <= _LONGEST_FORMULA:
            try:
                tag, _, children = _math(convert_to_element(written[0]))
                return [tag, {"display": "block" if is_block else "inline", "offset": written[1]}, children]
            except Exception:  # latex2mathml's errors share no narrower type
                pass
        return ["code", {}, [written]]


def _math(element: Element) -> Node:
    text = [[html.unescape(element.text), None]] if element.text else []
    return [element.tag if element.tag in _MATH_TAGS else "mrow", {}, [*text, *map(_math, element)]]
