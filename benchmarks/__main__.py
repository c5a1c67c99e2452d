"""Run the named benchmarks, or all of them."""

import argparse
import importlib
import os
import pkgutil
import platform
import signal
import sys
from types import ModuleType

import benchmarks
from benchmarks.harness.compare import Options
from benchmarks.harness.servers import HarnessError


def discover() -> dict[str, ModuleType]:
    modules = {
        module.name: importlib.import_module(f"benchmarks.{module.name}")
        for module in pkgutil.iter_modules(benchmarks.__path__)
        if not module.name.startswith("_")
    }
    return {name: module for name, module in modules.items() if hasattr(module, "benchmark")}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> int:
    known = discover()
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=", ".join(known))
    add("--rounds", type=positive, default=Options.rounds, help="default: %(default)s")
    add("--count", type=positive, help="size of a counted load, such as the readings to relay")
    add("--seconds", type=positive, help="length of a timed load")
    add("--only", default="", metavar="TEXT", help="just the contenders with TEXT in their name")
    settings = vars(parser.parse_args())
    names = settings.pop("names") or list(known)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no benchmark named {unknown[0]}: choose from {', '.join(known)}")

    # Plantline's engine is detached, so it has to be stopped on the way out.
    for hangup in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(hangup, signal.default_int_handler)
    print(
        f"{os.cpu_count()} {platform.machine()} cores, load average {os.getloadavg()[0]:.1f}, "
        f"Python {platform.python_version()}"
    )
    passed = True
    for name in names:
        print(f"\n## {name}\n", flush=True)
        try:
            passed &= known[name].benchmark(Options(**settings))
        except HarnessError as error:
            print(f"{name}: {error}", file=sys.stderr)
            passed = False
        except KeyboardInterrupt:
            return 130
    return 0 if passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
