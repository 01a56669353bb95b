"""Turns a fuzzer's bytes into hostile values of any msgspec type. Hypothesis and atheris both supply the bytes."""

from msgspec import inspect

TEXTS = (
    *("", " ", "a", "*", "@", "/", "a/b", "0", "null", "{}", "%s{0}", "\\", '"', "\0", "\n", "\x07\x1b]0;x", "\x9b2J"),
    *(
        "é",
        "e\u0301",
        "\u0301",
        "İ",
        "ß",
        "\ufdfa",
        "\u202e",
        "\u2028",
        "\ufeff",
        "\uffff",
        "数据库",
        "😀",
        "a-",
        "1.",
        "²",
    ),
)
NUMBERS = (0, 1, 2, 3, 255, 256, 1000, 2**31, 2**32, 2**53, 2**62, 2**63 - 1, 2**63, 2**64 - 1, -1, -(2**63))


class Dice:
    """Each choice uses up a byte or two. When they run out, every choice is the first."""

    def __init__(self, data):
        self._data, self._at = data, 0

    def __bool__(self):
        return self._at < len(self._data)

    def take(self, size):
        self._at += size
        return self._data[self._at - size : self._at].ljust(size, b"\0")

    def below(self, bound):
        return int.from_bytes(self.take(1 if bound <= 256 else 2 if bound <= 65_536 else 8)) % bound

    def pick(self, options):
        return options[self.below(len(options))]

    def one_in(self, odds):
        return self.below(odds) == odds - 1

    def text(self, longest=300):
        piece = self.take(self.below(8)).decode(errors="ignore") if self.one_in(4) else self.pick(TEXTS)
        return (piece * longest)[:longest] if self.one_in(4) else (piece + self.pick(TEXTS))[:longest]

    def anything(self, depth=2):
        """A value that msgpack can carry."""
        match self.below(8 if depth else 5):
            case 0:
                return self.pick((None, True, False, 0.5, float("nan"), float("inf")))
            case 1 | 2:
                return self.pick(NUMBERS)
            case 3:
                return self.text()
            case 4:
                return self.take(self.pick((0, 1, 16, 32)))
            case 5:
                return [self.anything(depth - 1) for _ in range(self.below(4))]
            case 6:
                return {self.pick((self.text(), b"", 0)): self.anything(depth - 1) for _ in range(self.below(3))}
        nested = []
        for _ in range(self.pick((29, 30, 31, 32, 200))):
            nested = [nested]
        return nested

    def damage(self, data):
        data = bytearray(data)
        for _ in range(1 + self.below(3)):
            at = self.below(len(data) + 1)
            match self.below(5):
                case 0 | 1 | 2:
                    data[at : at + 1] = self.take(1)
                case 3:
                    data[at : at + self.below(5)] = self.take(self.below(5))
                case 4:
                    del data[at:]
        return bytes(data)


class Values:
    """Values that fit a type, as msgpack's plain lists and maps, mostly from the edges of what it allows.

    Random ids and words would never meet anything. So `known(field, shape)` offers some that mean something.
    """

    def __init__(self, dice, known):
        self._dice, self._known = dice, known

    def of(self, shape, field=""):
        dice = self._dice
        if (known := self._known(field, shape)) and not dice.one_in(8):
            return dice.pick(known)
        match shape:
            case inspect.StructType(array_like=True):
                return [self.of(each.type, each.name) for each in shape.fields]
            case inspect.StructType():
                present = (each for each in shape.fields if each.required or dice.one_in(3))
                return {each.encode_name: self.of(each.type, each.name) for each in present}
            case inspect.UnionType():
                return self.of(dice.pick(shape.types), field)
            case inspect.TupleType():
                return [self.of(item, field) for item in shape.item_types]
            case inspect.CollectionType():
                items = [self.of(shape.item_type, field) for _ in range(dice.below(4))]
                most = shape.max_length or 100
                return (items * most)[:most] if dice.one_in(32) else items
            case inspect.IntType():
                low, high = NUMBERS[-1] if shape.ge is None else shape.ge, shape.le or 2**64 - 1
                return min(max(dice.pick((*NUMBERS, high - 1, dice.below(2000))), low), high)
            case inspect.StrType():
                return dice.text(shape.max_length or 300).ljust(shape.min_length or 0, "x")
            case inspect.BytesType():
                size = dice.pick((shape.min_length or 0, shape.max_length or 80))
                return dice.take(2).ljust(size, dice.pick((b"\0", b"\xff")))[:size]
            case inspect.BoolType():
                return dice.one_in(2)
            case inspect.LiteralType():
                return dice.pick(shape.values)
            case inspect.NoneType():
                return None
        raise NotImplementedError(f"teach Values to make a {shape}")
