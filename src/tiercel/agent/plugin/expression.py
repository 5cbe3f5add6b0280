"""The expressions of pytest's `-k` and `-m`, for which it has no public parser."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable

_WORD = r"[\w:+\-.\[\]\\/]+"
_ARGUMENTS = r"""[ \t]*\((?:[^()'"]|'[^']*'|"[^"]*")*\)"""
_TOKEN = re.compile(rf"[ \t]*(?:(?P<operator>[()]|(?:and|or|not)(?!{_WORD}))|(?P<word>{_WORD})(?P<call>{_ARGUMENTS})?)")


class Expression:
    """Words joined by `and`, `or`, `not` and parentheses. A word may have arguments, as in `device(kind="tv")`."""

    def __init__(self, text: str) -> None:
        """Raises ValueError, which says what is wrong with the text."""
        self._words: list[tuple[str, dict[str, object]]] = []
        python, position, expects_operand = [], 0, True
        while text[position:].strip():
            token = _TOKEN.match(text, position)
            if not token or (token["operator"] in (None, "(", "not")) != expects_operand:
                raise ValueError(f'unexpected "{text[position:].strip()}"')
            python.append(token["operator"] or f"matches({len(self._words)})")
            if token["word"]:
                self._words.append((token["word"], _arguments(token["call"]) if token["call"] else {}))
            position, expects_operand = token.end(), token["operator"] not in (None, ")")
        if python and expects_operand:
            raise ValueError("it ends too early")
        try:  # It holds only operators and numbered calls, and none of the user's words.
            self._code = compile(" ".join(python) or "False", "<expression>", "eval")
        except SyntaxError:
            raise ValueError("its parentheses do not match") from None

    def evaluate(self, matches: Callable[[str, dict[str, object]], bool]) -> bool:
        """`matches` is asked about a word and its arguments."""
        return bool(eval(self._code, {"matches": lambda index: matches(*self._words[index])}))


def _arguments(text: str) -> dict[str, object]:
    try:
        call = ast.parse(f"word{text}", mode="eval").body
        if isinstance(call, ast.Call) and call.keywords and not call.args:
            return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError):
        pass
    raise ValueError(f"expected name=value in {text.strip()}")
