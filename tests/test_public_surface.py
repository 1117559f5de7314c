"""What a release has promised. A line may be added here, and never changed or removed."""

import argparse
import ast
import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import pathguard
from pathguard.cli import arguments
from pathguard.policy.model import TABLE_OF, dotted
from pathguard.tools.table import COMMAND_TABLE, TABLE

PINNED = Path(__file__).parent / "fixtures" / "public-surface.txt"


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(plain))


def library():
    for name in pathguard.__all__:
        kind = getattr(pathguard, name)
        bases = ", ".join(base.__name__ for base in kind.__bases__)
        is_made_by_users = "__init__" in vars(kind) and name not in ("Denied", "Process")
        yield f"class {name}({bases})" + (f": {signature(kind.__init__)}" if is_made_by_users else "")
        if dataclasses.is_dataclass(kind):
            yield from (f"{name}.{field}" for field in kind.__annotations__ if not hasattr(kind, field))
        for member, value in vars(kind).items():
            if not member.startswith("_"):
                yield f"{name}.{member}{signature(value) if inspect.isfunction(value) else ''}"


def adapters():
    """Read from the source, since importing one needs its framework."""
    for file in Path(pathguard.__file__).with_name("agents").glob("*.py"):
        body = ast.parse(file.read_text()).body
        exports = [node.value for node in body if ast.unparse(node).startswith("__all__ =")]
        for node in body if exports else ():
            if isinstance(node, ast.FunctionDef) and node.name in ast.literal_eval(exports[0]):
                for parameter in (*node.args.args, *node.args.kwonlyargs):
                    parameter.annotation = None
                yield f"pathguard.agents.{file.stem}.{node.name}({ast.unparse(node.args)})"


def commands():
    for name, (_, _, add_arguments) in arguments._COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        add_arguments(parser)
        for action in parser._actions:
            for spelling in action.option_strings or [action.metavar]:
                yield f"pathguard {name} {spelling} {'|'.join(action.choices or ())}".rstrip()


def tools():
    for tool in (*TABLE, *COMMAND_TABLE):
        yield f"tool {tool.name} needs ({', '.join(tool.schema['required'])})"
        yield from (
            f"tool {tool.name} {key}: {kind['type']}" for key, kind in tool.schema["properties"].items()
        )


def surface():
    keys = (f"policy {dotted(key)}" for key in TABLE_OF)
    return sorted([*library(), *adapters(), *commands(), *tools(), *keys])


def test_the_public_surface_is_as_pinned():
    assert surface() == PINNED.read_text().splitlines()


def test_the_file_tools_do_not_load_the_sandbox():
    code = "import sys; from pathguard import Tools; sys.exit('pathguard.sandbox.api' in sys.modules)"
    assert subprocess.run([sys.executable, "-I", "-c", code]).returncode == 0
