"""Ways to raise KeyboardInterrupt inside a call. Each fails if it does not come out."""

import contextlib
import gc
import inspect
import itertools
import signal
import sys


@contextlib.contextmanager
def _no_collection():
    """The finaliser of some unrelated garbage might swallow the interrupt."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def after(seconds, action):
    """Returns the interrupt, with its frames as a notebook would keep them, or None if it came late."""
    armed, fired = True, False

    def handler(*_):
        nonlocal fired
        if armed:
            fired = True
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, handler)
    with _no_collection():
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            action()
            armed = False
        except KeyboardInterrupt as interrupt:
            return interrupt
        finally:
            armed = False
            signal.setitimer(signal.ITIMER_REAL, 0)
    assert not fired, "the interrupt was swallowed"
    return None


def at_each_step(action):
    """Runs it again and again, and yields each interrupt.

    Python looks for signals as a function starts and as a call into C returns. Each run stops at the next.
    """
    for step in itertools.count():
        reached, interrupt = _at_step(step, action)
        if not reached:
            return
        assert interrupt is not None, f"the interrupt was swallowed in {reached}"
        yield interrupt
        del interrupt


def _at_step(step, action):
    steps, reached = itertools.count(), []

    def profile(frame, event, _):
        # Closing a generator is reported as a call, though it runs nothing.
        starts = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if (starts or event == "c_return") and next(steps) == step:
            reached.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
            raise KeyboardInterrupt

    with _no_collection():
        try:
            sys.setprofile(profile)
            action()
        except KeyboardInterrupt as interrupt:
            return reached, interrupt
        finally:
            sys.setprofile(None)
    return reached, None
