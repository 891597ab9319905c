"""The child process's main loop: one request at a time."""

import os
import sys
from contextlib import closing, suppress
from itertools import chain
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any

import llama_cpp
from threadpoolctl import threadpool_limits

from edgekit.engine import protocol
from edgekit.engine.native import library, log
from edgekit.engine.native.activation_hooks import all_logits, record_activations, run_sublayer
from edgekit.engine.native.context import Context, check_finite
from edgekit.engine.native.generate import Generator
from edgekit.engine.native.memory_usage import DryLoader, PeakMemoryMeter
from edgekit.engine.native.model import Model
from edgekit.engine.native.noise import measure_sensitivity
from edgekit.engine.native.quantize import quantize, stock_tensor_types
from edgekit.engine.native.sublayers import list_sublayers
from edgekit.system.errors import EdgekitError, OutOfMemoryError


class Worker:
    # Set by the Load request.
    _context: Context
    _generator: Generator
    _meter: PeakMemoryMeter

    def __init__(self, connection: "Connection[Any, Any]") -> None:
        self._connection = connection
        self._dry_loader = DryLoader()
        self._decodes_ahead = False

    def serve(self) -> None:
        while True:
            with suppress(EdgekitError):  # the reply's own request will meet the error, if it is ever made
                while self._decodes_ahead and not self._connection.poll() and self._generator.decode_ahead():
                    pass
            request = self._connection.recv()
            if isinstance(request, protocol.Cancel):
                continue
            log.clear_errors()
            try:
                self._connection.send(protocol.Finished(self._handle(request)))
            except OutOfMemoryError as error:
                self._connection.send(protocol.Failed(str(error), "ram" if error.of_ram else "gpu"))
            except EdgekitError as error:
                self._connection.send(protocol.Failed(str(error)))
            except MemoryError:
                message = "Memory ran out. Close other programs, or use a smaller --ctx."
                self._connection.send(protocol.Failed(message, "ram"))

    def _handle(self, request: object) -> object:  # noqa: C901 (a dispatch table)
        match request:
            case protocol.DryLoad():
                return self._dry_loader.buffers(request.load)
            case protocol.ReadPeakMemory():
                self._context.warm_up(1)
                return self._meter.peaks()
            case protocol.Load():
                return self._load(request)
            case protocol.Tokenize():
                model = self._context.model
                first, later = map(model.tokenize, request.pieces[:1]), request.pieces[1:]
                return list(chain(*first, *map(model.tokenize_continuation, later)))
            case protocol.TokenizeWith():
                load = protocol.Load(request.source, context=1, threads=1, ubatch=1)
                with closing(Model(load, allocate=False)) as unloaded:
                    return list(map(unloaded.tokenize, request.texts))
            case protocol.Generate():
                return self._generator.generate(request)
            case protocol.DecodeAhead():
                self._decodes_ahead = request.is_on
                return None
            case protocol.SaveState():
                if request.for_prompt:
                    self._context.rewind_for(request.for_prompt)
                return self._generator.state_files.save(request.file)
            case protocol.Logits():
                self._context.drop_forks()
                self._context.rewind_for(request.prompt)
                self._generator.prefill(request.prompt, len(request.prompt))
                return check_finite(self._context.logits())
            case protocol.AllLogits():
                return all_logits(self._context, request)
            case protocol.RecordActivations():
                return record_activations(self._context, request)
            case protocol.ListSublayers():
                return list_sublayers(self._context)
            case protocol.RunSublayer():
                return run_sublayer(self._context, request)
            case protocol.MeasureSensitivity():
                return measure_sensitivity(self._context, request)
            case protocol.StockTensorTypes():
                return stock_tensor_types(request)
            case protocol.Quantize():
                return quantize(request, self._connection.send)
        raise TypeError(f"unknown request {request!r}")

    def _load(self, request: protocol.Load) -> protocol.Loaded:
        self._dry_loader.close()
        if request.instrumented:  # the hooks start threads of their own
            threadpool_limits(1, "blas")
        self._meter = PeakMemoryMeter(request.device)
        self._context = Context(Model(request, self._connection.send), request)
        # Only a Cancel can arrive during a request, and it stays in the pipe until `serve` drops it.
        self._generator = Generator(self._context, request, self._connection.send, self._connection.poll)
        if request.warmup_tokens:
            self._generator.warm_up(request.warmup_tokens)
        return self._context.model.describe(self._context.size)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    Thread(target=_exit_with_parent, daemon=True).start()
    log.capture()
    library.load_backends()
    llama_cpp.llama_backend_init()
    Worker(Connection(int(sys.argv[1]))).serve()
