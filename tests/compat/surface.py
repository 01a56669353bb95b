"""The public API of the installed release, as JSON.

Each public thing is an entry. `is` must stay as it is, `positional` may grow at its end, `takes` is a JSON Schema of
what a caller may give, and `gives` is one of what comes back. breaking.py compares two such lists.
"""

import dataclasses
import dis
import inspect
import json
from enum import Enum
from importlib import import_module
from importlib.metadata import entry_points

import click
import msgspec

import sayso
from sayso import _pytest_plugin
from sayso.node.commands import main
from sayso.node.core.metrics import Metrics
from sayso.node.core.operations import OPERATIONS
from sayso.node.doors.http import openapi
from sayso.node.doors.mcp import arguments, server
from sayso.node.runtime import settings
from sayso.trust import policy

MODULES = ("sayso", "sayso.testing", "sayso.langgraph")
PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__")
_PROSE = ("description", "title", "examples")


def describe():
    document = openapi.document()
    entries = {}
    for name in MODULES:
        entries |= of_module(import_module(name))
    entries |= of_command("sayso", main.sayso) | _routes(document) | _tools() | _settings() | _metrics() | _hooks()
    schemas = {name: _without_prose(schema) for name, schema in document["components"]["schemas"].items()}
    return json.loads(json.dumps({"entries": entries, "schemas": schemas}))


def of_module(module):
    entries = {}
    for name in module.__all__:
        thing, path = getattr(module, name), f"python {module.__name__}.{name}"
        entries |= _class(path, thing) if inspect.isclass(thing) else {path: _function(thing)}
    return entries


def of_command(path, command):
    context, named, positional, required = click.Context(command), {}, [], []
    for parameter in command.params:
        is_option = isinstance(parameter, click.Option)
        names = [*parameter.opts, *parameter.secondary_opts] if is_option else [parameter.name]
        named |= dict.fromkeys(names, _value(parameter))
        positional += [] if is_option else names
        required += names[:1] if parameter.required else []
    entries = {f"command {path}": {"positional": positional, "takes": _object(named, required)}}
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        entries |= of_command(f"{path} {name}", command.get_command(context, name))
    return entries


def _class(path, cls):
    if issubclass(cls, Enum):
        return {path: {"is": "enum"}} | {f"{path}.{member.name}": {"is": member.value} for member in cls}
    ours = [base for base in cls.__mro__ if base.__module__.partition(".")[0] == cls.__module__.partition(".")[0]]
    entries = {path: {"is": "class"}}
    for base in cls.__mro__[1:]:
        if base.__name__ == "BaseStore" or base is getattr(sayso, base.__name__, None):
            entries[f"{path} is a {base.__name__}"] = {}
    if getattr(cls, "_is_protocol", False):
        # Users implement these, so a new member or argument is one that their classes lack.
        members = {name: each for name, each in vars(cls).items() if not name.startswith("_")}
        wanted = {
            name: list(inspect.signature(getattr(each, "fget", each)).parameters) for name, each in members.items()
        }
        return entries | {f"{path} needs": {"is": wanted}}
    for name in {name for base in ours for name in vars(base) if not name.startswith("_") or name in PROTOCOLS}:
        member = getattr(cls, name)
        entries[f"{path}.{name}"] = _function(member) if callable(member) else {"is": "attribute"}
    if issubclass(cls, sayso.SaysoError):
        status = next((status for kind, status in openapi.STATUS.items() if issubclass(cls, kind)), None)
        entries[f"error {cls.code}"] = {"is": [cls.__name__, status]}
    if issubclass(cls, msgspec.Struct) or dataclasses.is_dataclass(cls):
        if cls.__match_args__:  # The rest are results, which only a node makes.
            entries[f"{path}()"] = _function(cls)
    elif any("__init__" in vars(base) for base in ours) and cls.__name__ not in ("Node", "SimulatedNode"):
        entries[f"{path}()"] = _function(cls)
    assigned = (name for base in ours if "__init__" in vars(base) for name in _assigned(base.__init__))
    return {f"{path}.{name}": {"is": "attribute"} for name in assigned} | entries


def _assigned(initialiser):
    """The public attributes that a constructor sets."""
    steps = dis.get_instructions(initialiser)
    return [step.argval for step in steps if step.opname == "STORE_ATTR" and not step.argval.startswith("_")]


def _function(function):
    named, positional, required = {}, [], []
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self":
            continue
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            named["*" if parameter.kind is parameter.VAR_POSITIONAL else "**"] = {}
            continue
        simple = isinstance(parameter.default, str | int | float | None)
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            named[name] = {"default": parameter.default} if simple else {}
        positional += [name] if parameter.kind is not parameter.KEYWORD_ONLY else []
        required += [name] if parameter.default is parameter.empty else []
    kind = "async function" if inspect.iscoroutinefunction(function) else "function"
    return {"is": kind, "positional": positional, "takes": _object(named, required)}


def _value(parameter):
    if getattr(parameter, "is_flag", False):
        return {"type": "boolean"}
    one = {"type": "string"}
    if isinstance(parameter.type, click.Choice):
        one["enum"] = [str(choice) for choice in parameter.type.choices]
    elif isinstance(parameter.type, click.IntRange | click.FloatRange):
        bounds = {"minimum": parameter.type.min, "maximum": parameter.type.max}
        one |= {name: bound for name, bound in bounds.items() if bound is not None}
    return {"anyOf": [one, {"type": "array"}]} if parameter.multiple or parameter.nargs == -1 else one


def _routes(document):
    entries = {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            parameters = {f"{each['name']} ({each['in']})": each for each in operation["parameters"]}
            body = _content(operation.get("requestBody", {})) or _object({}, [])
            named = {name: each.get("schema") or _content(each) for name, each in parameters.items()}
            required = [name for name, each in parameters.items() if each.get("required")]
            entries[f"route {method.upper()} {path}"] = {
                "is": operation["operationId"],
                "takes": _without_prose(_object(named | body["properties"], required + body["required"])),
                "gives": _without_prose(_content(operation["responses"]["200"])),
            }
    for route in OPERATIONS.values():
        if not route.owner_only:
            entries[f"route {route.method} {route.path} admits an agent's token"] = {}
    return entries | {"error body": {"gives": _content(document["components"]["responses"]["Invalid"])}}


def _tools():
    tools = {
        f"tool {name}": {"takes": _without_prose(arguments.schema(tool.takes))} for name, tool in server.TOOLS.items()
    }
    return tools | {f"resource {server.BRIEF_URI}": {}}


def _settings():
    """Without defaults, which a release may tune."""
    entries = {f"policy {key}": {} for key in policy.KEYS}
    for section in msgspec.structs.fields(settings.Settings):
        for field in msgspec.structs.fields(section.type):
            entries[f"setting {section.name}.{field.name}"] = {"takes": msgspec.json.schema(field.type)}
    return entries


def _metrics():
    metrics = Metrics()
    labels = {each._name: sorted(each._labelnames) for each in vars(metrics).values() if hasattr(each, "_labelnames")}
    entries = {f"metric {family.name}": {"is": family.type} for family in metrics.registry.collect()}
    return entries | {f"metric {name}{{{label}}}": {} for name, its in labels.items() for label in its}


def _hooks():
    ours = (each for group in ("console_scripts", "pytest11") for each in entry_points(group=group, name="sayso"))
    fixtures = (name for name in vars(_pytest_plugin) if name.startswith("sayso_"))
    return {f"entry point {each.group}": {} for each in ours} | {f"fixture {name}": {} for name in fixtures}


def _content(part):
    return next((each["schema"] for each in part.get("content", {}).values()), None)


def _object(properties, required):
    return {"type": "object", "properties": properties, "required": sorted(required)}


def _without_prose(schema):
    if isinstance(schema, list):
        return [_without_prose(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        name: _without_prose(each) for name, each in schema.items() if not (name in _PROSE and isinstance(each, str))
    }
