import jax
import numpy as np
from turns import DEVICE, GIB, Work, pattern, serve, vary


def jax_put():
    host = pattern(GIB)
    device = jax.devices(DEVICE)[0]

    def step_jax_put():
        return jax.device_put(host, device).block_until_ready()

    return Work(step_jax_put, lambda last: [np.asarray(last)], lambda: vary(host))


serve(jax_put)
