"""A process that runs scripts, each in a new QuickJS context. It imports nothing of the engine.

It reads two lines of JSON, `[programs, seconds, memory]` and the variables, and answers with two:
`[error, log]` and the result.
"""

import ctypes
import json
import re
import signal
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

import _quickjs

_PR_SET_PDEATHSIG = 1
_GRACE = 1.0
"""QuickJS cannot interrupt some built-in functions. This long past the limit, the kernel does."""
_MAY_BE_HUGE = re.compile(r"(?<![.\d])\d{16}|\de\+?[12]\d")
_LONGEST_ERROR = 4000


@lru_cache(maxsize=256)
def compiled(program: str) -> Any:
    return _quickjs.Context().compile(program)


def run(prelude: str, head: bytes, variables: str, most_bytes: int) -> bytes:
    programs, seconds, memory = json.loads(head)
    context, error, result = _quickjs.Context(), None, b"null"
    tools = context.eval_bytecode(compiled(prelude))
    load, finish, read_log = tools(0), tools(1), tools(2)
    context.set_memory_limit(memory)
    context.set_time_limit(seconds)
    signal.setitimer(signal.ITIMER_PROF, seconds + _GRACE)
    try:
        load(variables, bool(_MAY_BE_HUGE.search(variables)))
        *_, function = (context.eval_bytecode(compiled(program)) for program in programs)
        result = finish(function).encode()
        if len(result) > most_bytes:
            error, result = f"the result is over the limit of {most_bytes >> 20} MiB", b"null"
    except (_quickjs.JSException, UnicodeError) as thrown:
        error = str(thrown)[:_LONGEST_ERROR]
    context.set_memory_limit(-1)
    answer = b"[%b,%b]\n%b\n" % (json.dumps(error).encode(), read_log().encode(), result)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return answer


def main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    prelude = Path(__file__).with_name("prelude.js").read_text(encoding="utf-8")
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    for head in requests:
        answers.write(run(prelude, head, next(requests).decode(), int(sys.argv[1])))
        answers.flush()


if __name__ == "__main__":
    main()
