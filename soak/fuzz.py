"""Coverage-guided fuzzing of the resolver and of each parser. Needs atheris."""

import argparse
import io
import os
import re
import shutil
import sys
import traceback
from contextlib import redirect_stderr

import atheris
from common import finish, scratch

# atheris names each module on stderr.
with redirect_stderr(io.StringIO()), atheris.instrument_imports(include=["pathguard"]):
    from fuzz_targets import TARGETS

    # These are otherwise imported on first use, which is too late to be instrumented.
    from pathguard.agents.hooks import patterns  # noqa: F401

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


def start(name, folder, seconds):
    """libFuzzer ends its process, so each target has one, with a scratch folder and a home of its own."""
    if child := os.fork():
        return child
    try:
        (folder / "home").mkdir(parents=True)
        os.environ["HOME"] = str(folder / "home")
        os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT), 2)
        fuzz(name, folder, seconds)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def outcome(name, folder, status):
    """The count of inputs, and the faults."""
    log = (folder / "log").read_text(errors="replace")
    faults = re.findall(r"(?m)^FAULT (.*)", log)
    faults += [f"stopped by {path.read_bytes()!r}" for path in folder.glob("stopped-*")]
    shutil.rmtree(folder)
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", log)
    if status or not done:
        return 0, [*faults, f"the fuzzer ended early:\n{log[-1500:]}"]
    print(f"{name:28}{int(done[1]):12,} inputs{int(done[2]):7,} edges{len(faults):3} faults")
    return int(done[1]), faults


def positive(text):
    if (number := int(text)) < 1:  # to libFuzzer, 0 seconds mean no limit
        raise ValueError
    return number


def main():
    areas = {name: make.__module__.rpartition(".")[2] for name, (make, _, _) in TARGETS.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "seconds", type=positive, nargs="?", default=300, help="for each target (default: 300)"
    )
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*areas, *sorted(set(areas.values()))],
        metavar="NAME",
        help="targets or areas",
    )
    parser.add_argument("-j", "--jobs", type=positive, default=1, help="how many targets run at once")
    parser.add_argument("--list", action="store_true", help="name each target and its area")
    options = parser.parse_args()
    chosen = [name for name, area in areas.items() if not options.only or {name, area} & set(options.only)]
    if options.list:
        print("\n".join(f"{areas[name]:10}{name}" for name in chosen))
        return
    waiting, running, total, failures = list(chosen), {}, 0, []
    with scratch() as top:
        while waiting or running:
            if waiting and len(running) < options.jobs:
                name = waiting.pop(0)
                running[start(name, top / name, options.seconds)] = name
                continue
            child, status = os.wait()
            count, faults = outcome(name := running.pop(child), top / name, status)
            total += count
            failures += [f"{name}: {fault}" for fault in faults]
    print(f"{len(chosen)} targets, {total:,} inputs")
    finish(failures)


if __name__ == "__main__":
    main()
