"""Writes seeded programs that use all of Python's control flow. `chance` makes their decisions."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace

Lines = list[str]


@dataclass(frozen=True)
class Place:
    """What may be written at a point of the program."""

    depth: int = 0
    function: bool = False
    yields: bool = False
    awaits: bool = False
    loop: bool = False
    star: bool = False

    def deeper(self, **changes: bool) -> Place:
        return replace(self, depth=self.depth + 1, **changes)


def program(seed: int, version: tuple[int, int]) -> str:
    writer = _Writer(random.Random(seed), version)
    lines = ["from chance import *"]
    for _ in range(5):
        lines += writer.function(Place())
    return "\n".join(lines + writer.block(Place(depth=2))) + "\n"


def _indent(lines: Lines) -> Lines:
    return ["    " + part for line in lines for part in line.split("\n")]


class _Writer:
    def __init__(self, rng: random.Random, version: tuple[int, int]) -> None:
        self.rng, self.version, self.count = rng, version, 0

    def maybe(self, odds: float) -> bool:
        return self.rng.random() < odds

    def site(self) -> int:
        self.count += 1
        return self.count

    def gap(self) -> str:
        return "\n  " if self.maybe(0.3) else " "

    def value(self, place: Place, depth: int = 0) -> str:
        if depth > 1 or self.maybe(0.6):
            return self.rng.choice([f"flip({self.site()})"] * 5 + [f"murky({self.site()})"])
        forms = [
            "(@ and~@)", "(@ or~@)", "(not~@)", "(@ and~@ or~@)", "(@ if~@ else~@)", "(@ is None)",
            "(0 <~flip(#) <=~flip(#))", "first(~@,~@)", "first(~@,~key=@)", "[~@,~@][0]", "(lambda:~$)()",
            "[$~for _ in items(#)~if $]", "any($~for _ in items(#))", "{$:~$~for _ in items(#)}",
            "(w :=~@)", "(@ or~True)", "(False and~@)", "box.\nget(@)".join("()"),
        ]  # fmt: skip
        if place.yields:
            forms += ["(yield)", "(yield~@)"] * 2 + ([] if place.awaits else ["(yield from~items(#))"] * 2)
        if place.awaits:
            forms += ["(await~pause(#))"] * 5 + ["[$~async for _ in stream(#)]"]
        fill = {
            "@": lambda: self.value(place, depth + 1),
            "$": lambda: f"flip({self.site()})",
            "#": lambda: str(self.site()),
            "~": self.gap,
        }
        return "".join(fill[char]() if char in fill else char for char in self.rng.choice(forms))

    def condition(self, place: Place) -> str:
        if self.maybe(0.1):
            return self.rng.choice(["True", "False", "0", "1", "__debug__", "not __debug__", "None"])
        return self.value(place)

    def simple(self, place: Place) -> str:
        forms = ["@", "@", "x = @", "x = y = @", "box.slot = @", "box[0] = @", "pass", "assert @", "..."]
        forms += ["raise Red", "raise", "del box[0]", "a, b = @, 1", "box.slot += 1", "x = lambda: 1"]
        if self.version >= (3, 11):
            forms += ["raise mixed()"]
        if not place.star:
            forms += ["break", "continue"] * 2 * place.loop
            if place.function:
                forms += ["return"] + ([] if place.yields and place.awaits else ["return @", "return 1"])
        return self.rng.choice(forms).replace("@", self.value(place))

    def block(self, place: Place) -> Lines:
        compounds = [self.if_] * 4 + [self.try_] * 3 + [self.for_, self.with_] * 2
        compounds += [self.while_, self.match, self.function, self.class_]
        lines = []
        for _ in range(self.rng.choice([1, 1, 2, 3])):
            nests = self.maybe(0.95 - 0.24 * place.depth)
            lines += self.rng.choice(compounds)(place) if nests else [self.simple(place)]
        return lines

    def suite(self, head: str, place: Place, **changes: bool) -> Lines:
        inner = place.deeper(**changes)
        if self.maybe(0.15):
            return [f"{head}: " + "; ".join(self.simple(inner) for _ in range(self.rng.choice([1, 1, 2])))]
        return [f"{head}:", *_indent(self.block(inner))]

    def otherwise(self, place: Place) -> Lines:
        return self.suite("else", place) if self.maybe(0.3) else []

    def if_(self, place: Place) -> Lines:
        lines = self.suite(f"if {self.condition(place)}", place)
        while self.maybe(0.2):
            lines += self.suite(f"elif {self.condition(place)}", place)
        return lines + self.otherwise(place)

    def for_(self, place: Place) -> Lines:
        head = "async for i in stream" if place.awaits and self.maybe(0.5) else "for i in items"
        return self.suite(f"{head}({self.gap()}{self.site()})", place, loop=True) + self.otherwise(place)

    def while_(self, place: Place) -> Lines:
        if self.maybe(0.3):
            body = ["if not fuel():", "    break", *self.block(place.deeper(loop=True))]
            return ["while True:", *_indent(body)]
        head = f"while fuel() and {self.condition(place)}"
        return self.suite(head, place, loop=True) + self.otherwise(place)

    def with_(self, place: Place) -> Lines:
        managers = [f"guard({self.site()}){' as g' * self.maybe(0.3)}" for _ in range(self.rng.choice([1, 1, 2]))]
        head = "(" + ",".join(self.gap() + item for item in managers) + ")"
        return self.suite(f"{'async ' * (place.awaits and self.maybe(0.5))}with {head}", place)

    def try_(self, place: Place) -> Lines:
        lines = self.suite("try", place)
        star = self.version >= (3, 11) and self.maybe(0.25)
        caught = self.rng.sample(["Red", "Blue", "(Red, Blue) as e", "Exception", "BaseException as e"], 2)
        caught = caught[: self.rng.choice([0, 1, 1, 2])]
        for kind in caught:
            lines += self.suite(f"except{'*' * star} {kind}", place, star=star or place.star)
        if caught:
            lines += self.suite("except", place) if not star and self.maybe(0.2) else []
            lines += self.otherwise(place)
        return lines + (self.suite("finally", place) if not caught or self.maybe(0.3) else [])

    def match(self, place: Place) -> Lines:
        patterns = ["0", "1 | 2", "[p, q]", "[p, *_]", "{'k': p}", "int(p)", "str()", "None", "(0 |\n 'a')"]
        chosen = self.rng.sample(patterns, self.rng.randint(1, 3)) + ["_"] * self.maybe(0.4)
        cases = []
        for pattern in chosen:
            cases += self.suite(f"case {pattern}" + f" if {self.value(place)}" * self.maybe(0.3), place)
        return [f"match subject({self.site()}):", *_indent(cases)]

    def function(self, place: Place) -> Lines:
        inner = Place(place.depth - (not place.depth), True, self.maybe(0.3), self.maybe(0.25))
        decorators = [f"@drive({self.site()}, {not place.depth})"] + ["@same"] * self.maybe(0.2)
        parameters = self.rng.choice(["", "", f"a={self.gap()}flip({self.site()})", "a: int = 1"])
        generic = "[T]" * (self.version >= (3, 12) and self.maybe(0.1))
        lines = self.suite(f"{'async ' * inner.awaits}def f{self.site()}{generic}({parameters})", inner)
        if lines[0].endswith(":") and self.maybe(0.2):
            lines.insert(1, '    """Documented."""')
        return decorators + lines

    def class_(self, place: Place) -> Lines:
        return ["@same"] * self.maybe(0.3) + self.suite(f"class C{self.site()}", Place(place.depth))
