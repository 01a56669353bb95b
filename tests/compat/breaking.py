"""What a program written against one list of the API would trip over in another. surface.py makes the lists."""

import math

_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")


def changes(old, new):
    found, schemas = [], _Schemas(old.get("schemas", {}), new.get("schemas", {}))
    for name, was in old["entries"].items():
        now = new["entries"].get(name)
        if now is None:
            found.append(f"{name} is gone")
            continue
        if was.get("is") != now.get("is"):
            found.append(f"{name} was {was.get('is')!r}, and is {now.get('is')!r}")
        order = was.get("positional", [])
        if now.get("positional", [])[: len(order)] != order:
            found.append(f"{name} took {order} in that order, and takes {now.get('positional')}")
        for side in was.keys() & {"takes", "gives"}:
            found += schemas.compare(was[side], now.get(side, {}), name, taking=side == "takes")
    return found


class _Schemas:
    """Compares by shape, so that a schema's own name is free to change."""

    def __init__(self, old, new):
        self._old, self._new = old, new

    def compare(self, old, new, where, *, taking):
        if taking and "default" in old and new.get("default", ...) != old["default"]:
            yield f"{where} no longer defaults to {old['default']!r}"
        before, after = _by_type(old, self._old), _by_type(new, self._new)
        # A caller may give all that it could, and is given nothing of a type that it has not met.
        narrow, wide = (before, after) if taking else (after, before)
        for kind in narrow:
            if not ({kind, "any"} | ({"number"} if kind == "integer" else set())) & wide.keys():
                yield f"{where} {'no longer takes' if taking else 'may now be'} {kind}"
        for kind, was in before.items():
            if now := after.get(kind, after.get("number") if kind == "integer" else None):
                yield from self._of_one_type(was, now, where, taking)

    def _of_one_type(self, old, new, where, taking):
        if "enum" in new and (lost := [each for each in old.get("enum", ["any other"]) if each not in new["enum"]]):
            yield f"{where} has lost the values {lost}"
        if taking:
            tighter = [name for name in _FLOORS if new.get(name, -math.inf) > old.get(name, -math.inf)]
            tighter += [name for name in _CEILINGS if new.get(name, math.inf) < old.get(name, math.inf)]
            tighter += [name for name in ("pattern", "format") if new.get(name) not in (None, old.get(name))]
            yield from (f"{where} has a tighter {name}" for name in tighter)
        needed, promised = set(new.get("required", ())), set(old.get("required", ()))
        for name in sorted(needed - promised if taking else (promised - needed) & new.get("properties", {}).keys()):
            yield f"{where}: {name} is {'now required' if taking else 'no longer always there'}"
        for name, was in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from self.compare(was, new["properties"][name], f"{where}: {name}", taking=taking)
            else:
                yield f"{where}: {name} is gone"
        for part in ("items", "additionalProperties"):
            if isinstance(old.get(part), dict):
                yield from self.compare(old[part], new.get(part) or {}, f"{where}[]", taking=taking)
        if "prefixItems" in old and len(old["prefixItems"]) != len(new.get("prefixItems", ())):
            yield f"{where} no longer has {len(old['prefixItems'])} items"
        for at, pair in enumerate(zip(old.get("prefixItems", ()), new.get("prefixItems", ()), strict=False)):
            yield from self.compare(*pair, f"{where}[{at}]", taking=taking)


def _by_type(schema, named):
    if "$ref" in schema:
        return _by_type(named[schema["$ref"].rpartition("/")[2]], named)
    if "anyOf" in schema:
        return {kind: each for option in schema["anyOf"] for kind, each in _by_type(option, named).items()}
    kinds = schema.get("type", "string" if "enum" in schema else "any")
    return dict.fromkeys([kinds] if isinstance(kinds, str) else kinds, schema)
