"""Reading a policy file."""

import codecs

from pathguard.base.display import printable, quoted
from pathguard.base.errors import PolicyError
from pathguard.policy.model import TABLE_OF, TABLES, Policy, from_settings
from pathguard.policy.values import nearest


def parse(data: bytes, path: str) -> Policy:
    import tomllib

    try:
        utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if utf16 else "utf-8").removeprefix("\ufeff")
        return from_settings(_flatten(tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        problem = f"line {line} is not UTF-8; save the file as UTF-8"
    except tomllib.TOMLDecodeError as error:
        problem = f"it is not valid TOML: {error}"
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError as error:
        problem = str(error)
    raise PolicyError(f"{printable(path)}: {printable(problem)}")


def _flatten(document: dict[str, object]) -> dict[str, object]:
    found: dict[str, object] = {}
    for table, keys in document.items():
        if table not in TABLES:
            if isinstance(keys, dict):
                raise PolicyError(f"unknown table [{table}]; did you mean [{nearest(table, TABLES)}]?")
            raise _unknown_key(table, "outside any table")
        if not isinstance(keys, dict):
            raise PolicyError(f"{quoted(table)} must be a table; write [{table}] on a line above its keys")
        for key, value in ({table: keys} if table in TABLE_OF else keys).items():
            if key not in TABLES[table]:
                raise _unknown_key(key, f"in [{table}]")
            found[key] = value
    return found


def _unknown_key(key: str, where: str) -> PolicyError:
    meant = nearest(key, TABLE_OF)
    return PolicyError(f"unknown key {quoted(key)} {where}; did you mean '{meant}' in [{TABLE_OF[meant]}]?")
