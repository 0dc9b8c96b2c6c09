"""Count what a program that XLA has compiled for a GPU does, from its text."""

import math
import re
from collections import Counter
from functools import cache

_COMPUTATION = re.compile(r"^(ENTRY )?%?([\w.-]+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(r"^ +(?:ROOT )?%?([\w.-]+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)$", re.MULTILINE)
_ARRAY = re.compile(r"(pred|[a-z]+\d+)\[([\d,]*)\]")
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all", "async-done", "copy-done"}
_UPDATES = {"dynamic-update-slice": 1, "scatter": -1}
"""The place of the update among the operands."""


def _bytes(shape: str, dtype: str | None = None) -> int:
    """Of its arrays, or of those of one dtype."""
    return sum(
        math.prod(map(int, filter(None, sizes.split(",")))) * (1 if own == "pred" else int(re.sub(r"\D", "", own)) // 8)
        for own, sizes in _ARRAY.findall(shape)
        if dtype in (None, own)
    )


def counts_of(text: str) -> Counter:
    """`launches`; the `bytes` that they write, and the `float64 bytes` among those; and `open loops`.

    The host reads an open loop's condition at every step. How many steps it has depends on the data, so its body
    counts once. Of a conditional's branches, the one that launches the most counts.
    """
    found = _COMPUTATION.findall(text)
    bodies = {name: body for _, name, body in found}

    def written(shape: str, fused: list[str]) -> str:
        """A kernel that updates an array in place writes only the update."""
        instructions = [one for name in fused for one in _INSTRUCTION.findall(bodies[name])]
        shapes = {name: own for name, own, *_ in instructions}
        updates = [
            shapes[re.findall(r"%([\w.-]+)", operands)[_UPDATES[operation]]]
            for _, _, operation, operands, _ in instructions
            if operation in _UPDATES
        ]
        return " ".join(updates) or shape

    @cache
    def count(name: str) -> Counter:
        total = Counter[str]()
        for _, shape, operation, _, rest in _INSTRUCTION.findall(bodies[name]):
            called = [one for one in re.findall(r"%([\w.-]+)", rest) if one in bodies]
            if operation == "while":
                known = re.search(r'"known_trip_count":\{"n":"(\d+)"', rest)
                body = count(re.search(r"body=%?([\w.-]+)", rest)[1])
                total.update({key: value * int(known[1]) for key, value in body.items()} if known else body)
                total["open loops"] += not known
            elif operation in ("call", "conditional", "async-start"):
                total.update(max(map(count, called), key=lambda own: own["launches"]))
            elif operation not in _FREE:
                arrays = written(shape, called)
                total.update({"launches": 1, "bytes": _bytes(arrays), "float64 bytes": _bytes(arrays, "f64")})
        return total

    return count(next(name for is_entry, name, _ in found if is_entry))
