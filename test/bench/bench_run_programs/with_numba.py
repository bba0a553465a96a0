from numba import cuda
from turns import GIB, Work, pattern, serve, vary


def numba_up():
    host = pattern(GIB)
    array = cuda.device_array_like(host)

    def step_numba_up():
        array.copy_to_device(host)
        cuda.synchronize()

    return Work(step_numba_up, lambda _: [array.copy_to_host()], lambda: vary(host))


def numba_down():
    array = cuda.to_device(pattern(GIB))
    cuda.synchronize()

    def step_numba_down():
        return array.copy_to_host()

    return Work(step_numba_down, lambda last: [last])


serve(numba_up, numba_down)
