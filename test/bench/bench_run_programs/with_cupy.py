import cupy
from turns import GIB, Work, pattern, serve, vary


def cupy_set():
    host = pattern(GIB)
    array = cupy.empty(host.shape, host.dtype)

    def step_cupy_set():
        array.set(host)
        cupy.cuda.runtime.deviceSynchronize()

    return Work(step_cupy_set, lambda _: [array.get()], lambda: vary(host))


def cupy_get():
    host = pattern(GIB)
    array = cupy.empty(host.shape, host.dtype)
    array.set(host)
    cupy.cuda.runtime.deviceSynchronize()

    def step_cupy_get():
        return array.get()

    return Work(step_cupy_get, lambda last: [last])


def cupy_asarray():
    host = pattern(GIB)

    def step_cupy_asarray():
        array = cupy.asarray(host)
        cupy.cuda.runtime.deviceSynchronize()
        return array

    def forget_pinned_memory():
        cupy.asarray(host[:1]).get()  # This returns the last round's buffer to the pool.
        cupy.get_default_pinned_memory_pool().free_all_blocks()

    return Work(step_cupy_asarray, lambda last: [last.get()], forget_pinned_memory)


serve(cupy_set, cupy_get, cupy_asarray)
