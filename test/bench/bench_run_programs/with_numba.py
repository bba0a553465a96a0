from numba import cuda
from turns import GIB, Work, pattern, serve, vary


def numba_up():
    host = pattern(GIB)
    array = cuda.device_array_like(host)

    def upload():
        array.copy_to_device(host)
        cuda.synchronize()

    return Work(upload, lambda _: [array.copy_to_host()], lambda: vary(host))


def numba_down():
    array = cuda.to_device(pattern(GIB))
    cuda.synchronize()
    return Work(array.copy_to_host, lambda last: [last])


serve(numba_up, numba_down)
