"""How to add to a probe.

An extension is a module of this package with a function `extension(loop, settings)` that returns
an `Extension`. `Options(extensions={"module": settings})` has it loaded when each Python process
of the program starts, with `settings` passed as JSON. It may call `loop.end_program()` and
`loop.note(kind, text)`.

An extension's exceptions are not caught: they reach the program, and so fail the launch.
"""

from __future__ import annotations

from typing import Any, Callable

from .records import Row, Step


class Extension:
    def framework_imported(self, name: str, module: Any) -> None:
        """`name` is "torch" or "ort". The program has not used the module yet."""

    def session_starts(self, options: Any, arguments: dict[str, Any]) -> None:
        """Change an ONNX Runtime session before it is made.

        `arguments` holds "model" (a path or bytes), "providers" and "provider_options".
        """

    def wrap_model(self, model: Any, call: Callable[..., Any]) -> Callable[..., Any]:
        """Return what to run in place of `call`, for every outermost call of a PyTorch model.

        It is asked before the model's first call, and may change the model. `model` is a module
        or a compiled function. The result takes the model's own arguments. Inside it, calling
        the model or any other starts no step and is not wrapped again.
        """
        return call

    def model_returned(self, model: Any, args: Any, kwargs: Any, result: Any) -> None:
        """See each outermost call of a module or a session. The step's clock is stopped."""

    def step_ended(self, step: Step) -> None:
        """Run between two steps, on the thread that starts the next. It may block."""

    def tracing(self, step: Step, planned: str | None) -> str | None:
        """Choose how a step that is about to start is traced: OPS, LINES, or None for not at all.

        Afterwards, `step.tracing` says what was possible. ONNX Runtime traces a session from its
        first run until its first untraced step. To trace it later, the session is made again.
        """
        return planned

    def step_traced(self, step: Step, rows: list[Row]) -> None:
        """Take a traced step's times.

        PyTorch's come just before `step_ended`. ONNX Runtime's come when its tracing ends.
        """

    def program_ends(self) -> None:
        """The last call, at exit or in `loop.end_program()`."""
