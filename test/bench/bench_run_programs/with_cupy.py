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


serve(cupy_set, cupy_get)
