"""Made-up programs, and the files that torch.profiler and Nsight Systems would write about them."""

import contextlib
import json
import sqlite3
from collections import namedtuple

GPU = "NVIDIA H100 80GB HBM3"
CALL = 5  # What a call takes that waits for nothing. All times are in microseconds.

Call = namedtuple("Call", "name start end correlation stack")
Copy = namedtuple("Copy", "direction memory size start end correlation")
Kernel = namedtuple("Kernel", "start end correlation")
Range = namedtuple("Range", "category name start end")


class Program:
    """One thread, which calls CUDA as PyTorch does. A stream runs its work in order."""

    def __init__(self, pid=4242, gpu=GPU):
        self.pid, self.gpu = pid, gpu
        self.now = 0
        self.streams = {0: 0, 1: 0}  # When each will be idle.
        self.calls, self.copies, self.kernels, self.ranges = [], [], [], []
        self.stack = ()  # Native frames as (module, symbol), the innermost first.

    def think(self, time):
        self.now += time

    def call(self, name, until=0):
        end = max(self.now + CALL, until)
        self.calls.append(Call(name, self.now, end, len(self.calls) + 1, self.stack))
        self.now = end

    def queue(self, time, stream):
        start = max(self.now + CALL, self.streams[stream])
        self.streams[stream] = start + time
        return start, start + time, len(self.calls) + 1

    def kernel(self, time):
        self.kernels.append(Kernel(*self.queue(time, 0)))
        self.call("cudaLaunchKernel")

    def copy(self, direction, size, time, memory="Pageable", blocking=True, stream=0):
        self.copies.append(Copy(direction, memory, size, *self.queue(time, stream)))
        self.call("cudaMemcpyAsync", until=self.streams[stream] if memory == "Pageable" else 0)
        if blocking:
            self.call("cudaStreamSynchronize", until=self.streams[stream])

    def synchronize(self):
        self.call("cudaDeviceSynchronize", until=max(self.streams.values()))

    @contextlib.contextmanager
    def inside(self, name, category="user_annotation"):
        start = self.now
        yield
        self.ranges.append(Range(category, name, start, self.now))

    def function(self, name):
        return self.inside(name, "python_function")

    def operator(self, name):
        return self.inside(name, "cpu_op")


def pytorch_profile(program):
    def event(category, name, span, on_device=False, **arguments):
        pid, tid = (0, 7) if on_device else (program.pid, program.pid)
        times = {"ts": 4_203_669_603_000.125 + span.start, "dur": span.end - span.start}
        return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, **times, "args": arguments}

    events = [event(each.category, each.name, each) for each in program.ranges]
    for copy in program.copies:
        ends = {"HtoD": f"{copy.memory} -> Device", "DtoH": f"Device -> {copy.memory}"}
        name = f"Memcpy {copy.direction} ({ends.get(copy.direction, 'Device -> Device')})"
        events.append(
            event("gpu_memcpy", name, copy, True, device=0, correlation=copy.correlation, bytes=copy.size)
        )
    events += [
        event("kernel", "gemm", each, True, device=0, correlation=each.correlation)
        for each in program.kernels
    ]
    events += [event("cuda_runtime", each.name, each, correlation=each.correlation) for each in program.calls]
    events.append(
        {"name": "process_name", "ph": "M", "pid": program.pid, "tid": 0, "args": {"name": "python3"}}
    )
    return {"schemaVersion": 1, "deviceProperties": [{"id": 0, "name": program.gpu}], "traceEvents": events}


def write_pytorch(path, program):
    path.write_text(json.dumps(pytorch_profile(program), indent=1))
    return path


NSIGHT_TABLES = """
    PRAGMA synchronous = OFF;
    CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
    CREATE TABLE PROCESSES (globalPid, pid, name);
    CREATE TABLE TARGET_INFO_GPU (id, name, uuid);
    CREATE TABLE TARGET_INFO_CUDA_DEVICE (gpuId, cudaId, pid);
    CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId, callchainId);
    CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, globalPid, deviceId, correlationId);
    CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY
      (start, end, globalPid, deviceId, correlationId, bytes, copyKind, srcKind, dstKind);
    CREATE TABLE CUDA_CALLCHAINS (id, symbol, module, stackDepth);
    CREATE TABLE NVTX_EVENTS (start, end, globalTid, text, textId);
"""


def write_nsight(path, *programs):
    """Each program sees one GPU, as its device 0."""
    strings = {}

    def string(text):
        return strings.setdefault(text, len(strings))

    def insert(table, *values):
        database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)

    def timed(table, span, *values):
        insert(table, 10**9 + span.start * 1000, 10**9 + span.end * 1000, *values)

    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(NSIGHT_TABLES)
        for gpu, program in enumerate(programs):
            process = 1 << 48 | program.pid << 24
            thread = process | program.pid
            insert("PROCESSES", process, program.pid, "solver")
            insert("TARGET_INFO_GPU", gpu, program.gpu, None)
            insert("TARGET_INFO_CUDA_DEVICE", gpu, 0, program.pid)
            for call in program.calls:
                chain = program.pid << 24 | call.correlation
                name = string(call.name + "_v3020")
                timed("CUPTI_ACTIVITY_KIND_RUNTIME", call, thread, call.correlation, name, chain)
                for depth, (module, symbol) in enumerate(call.stack):
                    insert("CUDA_CALLCHAINS", chain, string(symbol), string(module), depth)
            for kernel in program.kernels:
                timed("CUPTI_ACTIVITY_KIND_KERNEL", kernel, process, 0, kernel.correlation)
            for copy in program.copies:
                host = ["Pageable", "Pinned"].index(copy.memory)
                kinds = {"HtoD": (1, host, 2), "DtoH": (2, 2, host), "DtoD": (8, 2, 2)}[copy.direction]
                timed("CUPTI_ACTIVITY_KIND_MEMCPY", copy, process, 0, copy.correlation, copy.size, *kinds)
            for each in program.ranges:
                timed("NVTX_EVENTS", each, thread, each.name, None)
        database.executemany("INSERT INTO StringIds (value, id) VALUES (?, ?)", strings.items())
    return path


def serving_program(**options):
    """It loads from pageable memory, sends many small tensors, and reads a result behind long kernels."""
    program = Program(**options)
    with program.inside("load"):
        for _ in range(20):
            program.copy("HtoD", 100_000_000, 20_000)
    program.think(50_000)
    for step in range(10):
        with program.inside(f"encode {step}"):
            for _ in range(200):
                program.copy("HtoD", 64, 2)
        program.kernel(30_000)
        with program.inside("read"):
            program.copy("DtoH", 4, 2, "Pinned")
    return program
