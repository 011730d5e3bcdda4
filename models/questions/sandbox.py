"""Checks one program, given as JSON on standard input. It exits with `PASSED` where the program is right.

`grade_programs` runs it as a child process in an empty folder. The limits stop accidents, not attacks.
"""

import json
import resource
import sqlite3
import sys
from collections import Counter

_LIMITS = {
    resource.RLIMIT_CPU: 4,
    resource.RLIMIT_AS: 2**30,
    resource.RLIMIT_FSIZE: 0,
    resource.RLIMIT_NPROC: 0,
    resource.RLIMIT_CORE: 0,
}
PASSED = 42  # an exit status that a program does not give by accident, as it might 0

if __name__ == "__main__":
    job = json.load(sys.stdin)
    for limit, value in _LIMITS.items():
        resource.setrlimit(limit, (value, value))
    if "sql" in job:
        database = sqlite3.connect(":memory:")
        database.executescript(job["script"])
        database.execute("PRAGMA query_only = ON")
        wanted, found = (database.execute(job[name]).fetchall() for name in ("sql", "program"))
        # The question does not fix the order of the columns.
        wanted, found = ([tuple(sorted(row, key=str)) for row in rows] for rows in (wanted, found))
        assert wanted == found if job["ordered"] else Counter(wanted) == Counter(found)
    else:
        exec(f"{job['program']}\n{job['tests']}", {"__name__": "program"})
    sys.exit(PASSED)
