"""Calls one function of one peer. The arguments come as JSON, and the result goes to a file as JSON."""

import importlib
import json
import sys
import warnings
from pathlib import Path

warnings.simplefilter("ignore", FutureWarning)
name, arguments, out = sys.argv[1:]
module, function = name.split(".")
result = getattr(importlib.import_module(f"benchmarks.peers.{module}"), function)(**json.loads(arguments))
Path(out).write_text(json.dumps(result, default=lambda value: value.tolist()))
