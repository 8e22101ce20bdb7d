"""Stands between the program and PyTorch's modules, optimizers and compiled functions.

It wraps `Module.__call__` and sets no hooks, since some layers leave their fused path when they
have one. Inside an untraced call, it only passes each module on.
"""

from __future__ import annotations

import functools
import sys
import threading
from typing import Any, Callable

from . import named_step
from .lines import frames
from .loop import Loop
from .phases import MODEL, NAMED, OPTIMIZER
from .torch_compiles import Compiles
from .torch_events import BACKWARD
from .torch_models import Caller, Layer, Models, is_compiled
from .torch_tracer import TorchTracer

_OUTSIDE, _PASSING, _TRACING = range(3)


class _Thread(threading.local):
    mode = _OUTSIDE


def attach(loop: Loop, torch: Any, after_import: Callable[[str, Any], None]) -> None:
    calls = _Calls(loop, torch)
    loop.tracers.append(calls.tracer)
    module = torch.nn.Module
    module.__call__ = calls.intercepted(module.__call__, calls.module)
    optimizer = torch.optim.Optimizer
    hooked = optimizer.profile_hook_step  # PyTorch wraps each optimizer's `step` with it
    optimizer.profile_hook_step = staticmethod(
        lambda step: calls.intercepted(hooked(step), calls.optimizer)
    )
    if hasattr(torch.autograd, "_engine_run_backward"):
        engine = torch.autograd._engine_run_backward
        torch.autograd._engine_run_backward = calls.intercepted(engine, calls.backward)
    torch.compile = calls.compiler(torch.compile)
    after_import("torch._dynamo", calls.hide_from_compiler)


class _Calls:
    def __init__(self, loop: Loop, torch: Any) -> None:
        self._loop, self._torch = loop, torch
        self._thread = _Thread()
        self._models = Models(torch, self._intercept_forward)
        self._compiles = Compiles(self._models)
        self.tracer = TorchTracer(loop, torch, self._models, self._compiles)
        self._forwards: set[Any] = set()
        self._forward_frame: Any = None
        self._functions: dict[int, Caller] = {}

    def intercepted(self, original: Any, handler: Any) -> Any:
        thread, always = self._thread, bool(self._loop.step_name)
        compiling = getattr(self._torch, "compiler", None)
        compiling = getattr(compiling, "is_compiling", None) or self._torch._utils.is_compiling

        @functools.wraps(original)
        def intercept(*args: Any, **kwargs: Any) -> Any:
            if compiling() or (thread.mode == _PASSING and not always):
                return original(*args, **kwargs)
            return handler(original, args, kwargs)

        return intercept

    def hide_from_compiler(self, dynamo: Any) -> None:
        """After a graph break, it would take our wrappers for the user's code and compile them."""
        with self._loop.guard:
            ours = [self.intercepted(print, None), *filter(callable, vars(_Calls).values())]
            for function in ours:
                dynamo.eval_frame.skip_code(function.__code__)

    def module(self, original: Any, args: Any, kwargs: Any) -> Any:
        module, mode = args[0], self._thread.mode
        if mode != _OUTSIDE:
            layer = self._models.layers.get(id(module))
            if layer and self._loop.step_name in (layer.path, layer.type):
                self._start_named_step()
            if self._thread.mode == _TRACING:
                return self._traced(layer, is_compiled(module), original, args, kwargs)
            return original(*args, **kwargs)
        caller = self._models.callers.get(id(module))
        if caller is None:
            if self._is_passed_over():
                return self._passing(original, args, kwargs)
            with self._loop.guard:
                caller = self._models.caller(module)
            if caller is None:
                return original(*args, **kwargs)
            self._offer(caller, module, functools.partial(original, module))
        return self._outermost(caller, module, original, args, kwargs, 1)

    def _is_passed_over(self) -> bool:
        """Neither recording a graph nor a DataLoader's worker runs the program's steps."""
        torch = self._torch
        return bool(torch._C._get_tracing_state() or torch.utils.data.get_worker_info())

    def _offer(self, caller: Caller, model: Any, call: Any) -> None:
        wrapped = call
        for extension in self._loop.extensions:
            wrapped = self._passing(extension.wrap_model, (model, wrapped), {})
        if wrapped is not call:
            caller.wrapped = wrapped

    def _start_named_step(self) -> None:
        named_step.stop_watching()
        self._loop.reached(self.tracer, self._loop.step_name or "", NAMED)
        if self._thread.mode != _OUTSIDE:
            self._thread.mode = _TRACING if self.tracer.is_tracing_here() else _PASSING

    def _outermost(
        self, caller: Caller, model: Any, original: Any, args: Any, kwargs: Any, skipped: int
    ) -> Any:
        """`skipped` counts the arguments that are not the model's own: its `self`."""
        loop, own = self._loop, args[skipped:]
        name, rank = caller.name, caller.rank
        if caller.forward is not None:
            name, rank = self._within_forward(caller)
        if loop.step_name in (name, caller.layer.path, caller.layer.type):
            self._start_named_step()
        if caller.wrapped:
            original, args = caller.wrapped, own
        started, returned = loop.call_starts(self.tracer, name, rank, (own, kwargs)), None
        traced = self.tracer.is_tracing_here()
        self._thread.mode = _TRACING if traced else _PASSING
        try:
            if traced:
                compiled = not skipped or is_compiled(model)
                result = self._traced(caller.layer, compiled, original, args, kwargs)
            else:
                result = original(*args, **kwargs)
            returned = (model, own, kwargs, result)
            return result
        finally:
            self._thread.mode = _OUTSIDE
            self.tracer.call_returned(caller.layer)
            loop.call_ends(name, started, returned)

    def _traced(
        self, layer: Layer | None, compiled: bool, original: Any, args: Any, kwargs: Any
    ) -> Any:
        with self.tracer.range(layer):
            if compiled:
                with self.tracer.in_compiled_code():
                    result = self._passing(original, args, kwargs)
            else:
                result = original(*args, **kwargs)
        self.tracer.layer_returned(layer, result)
        return result

    def _passing(self, original: Any, args: Any, kwargs: Any) -> Any:
        mode, self._thread.mode = self._thread.mode, _PASSING
        try:
            return original(*args, **kwargs)
        finally:
            self._thread.mode = mode

    def _within_forward(self, caller: Caller) -> tuple[str, int]:
        """A `forward` called directly shows only by its layers. The first stands for it."""
        frame = next((f for f in frames(sys._getframe()) if f.f_code is caller.forward), None)
        if frame is None:
            return caller.name, caller.rank
        first, self._forward_frame = frame is not self._forward_frame, frame
        return (caller.layer.model, caller.rank) if first else (caller.name, -1)

    def _intercept_forward(self, model: Any) -> None:
        """From now on, take a direct call of this class's `forward` for a call of the module."""
        kind = type(model)
        if kind not in self._forwards:
            self._forwards.add(kind)
            kind.forward = self.intercepted(kind.forward, self._forward)

    def _forward(self, original: Any, args: Any, kwargs: Any) -> Any:
        if self._thread.mode != _OUTSIDE:
            return original(*args, **kwargs)
        self._forward_frame = None
        return self.module(original, args, kwargs)

    def optimizer(self, original: Any, args: Any, kwargs: Any) -> Any:
        if self._thread.mode != _OUTSIDE or getattr(self._thread, "updating", False):
            return original(*args, **kwargs)
        kind = type(args[0]).__name__
        self._thread.updating = True
        try:
            with self.tracer.range(Layer("", "(optimizer)", kind)):
                result = original(*args, **kwargs)
        finally:
            self._thread.updating = False
        self.tracer.trains = True
        if not self._loop.step_name:
            self._loop.reached(self.tracer, self._models.optimizer_name(args[0]), OPTIMIZER)
        return result

    def backward(self, original: Any, args: Any, kwargs: Any) -> Any:
        """Its ops go to their forward layers. What is left is the engine's, or a wait for ranks."""
        outside = self._thread.mode == _OUTSIDE
        with self.tracer.range(BACKWARD if outside else None):
            return original(*args, **kwargs)

    def compiler(self, compile_: Any) -> Any:
        """A compiled function calls no module, so it counts as a model itself."""

        @functools.wraps(compile_)
        def compile_and_intercept(*args: Any, **kwargs: Any) -> Any:
            compiled = compile_(*args, **kwargs)
            if not hasattr(compiled, "_torchdynamo_orig_callable") or isinstance(
                compiled, (self._torch.nn.Module, type)
            ):
                return compiled
            return self.intercepted(compiled, self._function)

        return compile_and_intercept

    def _function(self, original: Any, args: Any, kwargs: Any) -> Any:
        if self._thread.mode == _TRACING:
            return self._traced(None, True, original, args, kwargs)
        if self._thread.mode == _PASSING:
            return original(*args, **kwargs)
        caller = self._functions.get(id(original))
        if caller is None:
            name = getattr(original, "__name__", "function")
            caller = self._functions[id(original)] = Caller(Layer(name, "", name), MODEL)
            self._offer(caller, original, original)
        return self._outermost(caller, original, original, args, kwargs, 0)
