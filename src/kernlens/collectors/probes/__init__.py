"""Probes: code that runs inside the user's own Python, which may have no kernlens.

So this package uses only the standard library and the framework, runs on Python 3.9, and imports
its own modules relatively: `startup/sitecustomize.py` loads it under another name.

`start` waits for a framework to be imported. `torch_calls` and `ort` then report each outermost
model call to the `loop`, which cuts the calls into steps (`phases`), times every step, has a few
of them traced, and saves one JSON file for the process. `extension` is how to add to that.
"""
