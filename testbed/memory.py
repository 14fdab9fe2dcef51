"""How much memory a process has needed."""

import re
from pathlib import Path


def peak_bytes(pid="self"):
    """On Linux only. `getrusage` would start from the parent's peak."""
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) << 10
