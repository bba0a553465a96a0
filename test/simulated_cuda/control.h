#pragma once

// What the simulated driver exports beside CUDA's functions. The types are plain, for Python's ctypes.
//
// A function is named without its _v2 or _ptsz, and the name covers all of its forms. "*" is every function
// but cuGetErrorName, cuGetErrorString, cuDriverGetVersion and cuGetProcAddress.
//
// cuInit reads two environment variables:
//   COPYPLAN_SIMULATED_DEVICES        0, 1 or 2. By default 1.
//   COPYPLAN_SIMULATED_INIT_FAILURES  How often it first fails with CUDA_ERROR_SYSTEM_NOT_READY.
// With CUDA_DEVICE_MAX_CONNECTIONS=1, all streams share one hardware queue.

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// The nth call from now returns `error` and does nothing: 1 is the next call, and 0 is every call.
// A function has one rule at a time, and an `error` of 0 ends it.
void simulated_cuda_fail(const char* function, int nth, int error);
void simulated_cuda_fail_randomly(const char* function, double probability, unsigned seed, int error);

// Failed calls count too.
long long simulated_cuda_calls(const char* function);

// One of "pinned_bytes" (allocated and registered), "registered_bytes", "device_bytes" (managed too),
// "contexts", "streams" (default ones too), "events", "modules" and "graphs". Anything else gives -1.
long long simulated_cuda_live(const char* what);

// In bytes a second, for each copy between host and device. 0 is as fast as the host can.
void simulated_cuda_set_rates(double pageable, double pinned);

// How long queued work is held back, unless something waits for it or asks about it. By default 1000.
void simulated_cuda_set_delay(int microseconds);

// Ends all rules, zeroes the counts of calls, and restores the rates and the delay.
void simulated_cuda_reset_controls(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
