"""Coverage-guided fuzzing of the resolver and of each parser. Needs atheris."""

import argparse
import io
import os
import re
import sys
import traceback
from contextlib import redirect_stderr

import atheris
from common import finish, scratch

# atheris names each module on stderr.
with redirect_stderr(io.StringIO()), atheris.instrument_imports(include=["pathguard"]):
    from fuzz_targets import TARGETS

    # These are otherwise imported on first use, which is too late to be instrumented.
    from pathguard.agents.hooks import invocation, patterns  # noqa: F401

LONGEST_INPUT = 1024
SECONDS_FOR_ONE_INPUT = 20


def fuzz(name, folder, seconds):
    """Never returns. Each distinct failure goes to the log, and the search goes on for others."""
    make, seeds, words = TARGETS[name]
    check, seen = make(folder / "scratch"), set()

    def one(data):
        try:
            check(data)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := f"{os.path.basename(frame.filename)}:{frame.lineno}") not in seen:
                seen.add(place)
                print(f"\nFAULT {error!a:.300} at {place} on {data!r}", file=sys.stderr, flush=True)

    (folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (folder / f"corpus/{number}").write_bytes(os.fsencode(seed))
    escaped = ("".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) for word in words)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in escaped))
    options = {
        "max_total_time": seconds,
        "max_len": LONGEST_INPUT,
        "timeout": SECONDS_FOR_ONE_INPUT,
        "dict": folder / "words",
        "artifact_prefix": f"{folder}/stopped-",
    }
    atheris.Setup([name, *(f"-{key}={value}" for key, value in options.items()), f"{folder}/corpus"], one)
    atheris.Fuzz()


def run(name, folder, seconds):
    """libFuzzer ends its process, so each target has one. Returns the count of inputs, and the faults."""
    folder.mkdir()
    if not (child := os.fork()):
        try:
            os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT), 2)
            fuzz(name, folder, seconds)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    status = os.waitpid(child, 0)[1]
    log = (folder / "log").read_text(errors="replace")
    faults = re.findall(r"(?m)^FAULT (.*)", log)
    faults += [f"stopped by {path.read_bytes()!r}" for path in folder.glob("stopped-*")]
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", log)
    if status or not done:
        return 0, [*faults, f"the fuzzer ended early:\n{log[-1500:]}"]
    print(f"{name:16}{int(done[1]):10,} inputs{int(done[2]):6,} edges{len(faults):3} faults")
    return int(done[1]), faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=int, nargs="?", default=15, help="for each target")
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    options = parser.parse_args()
    total, failures = 0, []
    with scratch() as top:
        for name in options.only:
            count, faults = run(name, top / name, max(1, options.seconds))  # 0 would mean no limit
            total += count
            failures += [f"{name}: {fault}" for fault in faults]
    print(f"{len(options.only)} targets, {total:,} inputs")
    finish(failures)


if __name__ == "__main__":
    main()
