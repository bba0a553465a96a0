// The driver's functions as the linker finds them. It goes into a program, and into a module of its own.
#include <stddef.h>
#include <string.h>

// clang-format off
#define BOTH(EACH, name, variant) EACH(name) EACH(name##variant)
#define SYMBOLS(EACH) \
  BOTH(EACH, cuMemcpy, _ptds) BOTH(EACH, cuMemcpyHtoD_v2, _ptds) BOTH(EACH, cuMemcpyDtoH_v2, _ptds) \
  BOTH(EACH, cuMemcpy2D_v2, _ptds) BOTH(EACH, cuMemcpy2DUnaligned_v2, _ptds) BOTH(EACH, cuMemcpy3D_v2, _ptds) \
  BOTH(EACH, cuMemcpyAsync, _ptsz) BOTH(EACH, cuMemcpyHtoDAsync_v2, _ptsz) BOTH(EACH, cuMemcpyDtoHAsync_v2, _ptsz) \
  BOTH(EACH, cuMemcpy2DAsync_v2, _ptsz) BOTH(EACH, cuMemcpy3DAsync_v2, _ptsz) \
  BOTH(EACH, cuMemcpyBatchAsync, _ptsz) BOTH(EACH, cuMemcpyBatchAsync_v2, _ptsz)
#define DECLARE(name) __attribute__((weak)) void name(void);
#define MATCH(name) if (strcmp(wanted, #name) == 0) return name;
// clang-format on

SYMBOLS(DECLARE)
void cuInit(void);

typedef void Function(void);

Function* linked_symbol(const char* wanted) {
  SYMBOLS(MATCH)
  MATCH(cuInit)  // A reference that is not weak keeps the driver among the needed libraries.
  return NULL;
}
