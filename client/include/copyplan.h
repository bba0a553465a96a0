/* copyplan: ask how to move bytes between the host and a GPU, and have it done.
 *
 * What holds for the whole interface:
 *  - A call that can fail returns a copyplan_status. After a failure, copyplan_last_error() says why, and a
 *    handle that the call was to make is NULL.
 *  - A struct that begins with struct_size may grow in later versions. Zero it, which selects every default,
 *    and set struct_size to its sizeof, whether the library reads it or fills it.
 *  - Any number of threads may use a handle at once, until one of them frees it. Freeing NULL does nothing.
 *    Handles may be freed in any order.
 *  - Clients, plans and questions work on in a forked child. Movers, tickets and buffers do not, because GPU
 *    drivers do not: there they fail with a message, and freeing them is harmless.
 *  - Nothing is written to stdout or stderr.
 */
#ifndef COPYPLAN_H
#define COPYPLAN_H

#include <stddef.h>
#include <stdint.h>

#define COPYPLAN_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* The values are the exit codes of the copyplan command. */
typedef enum copyplan_status {
  COPYPLAN_OK = 0,
  COPYPLAN_FAILED = 1,
  COPYPLAN_BAD_INPUT = 2,
  COPYPLAN_UNREACHABLE = 3,
  COPYPLAN_NOT_PERMITTED = 4,
  COPYPLAN_NO_SUCH_DEVICE = 5,
  COPYPLAN_NOT_READY = 6 /* There is no profile yet, or it lacks the curves for this question. */
} copyplan_status;

/* The message of this thread's latest failure, valid until its next one. Never NULL. */
COPYPLAN_API const char* copyplan_last_error(void);

/* Such as "0.1.0". */
COPYPLAN_API const char* copyplan_version(void);

/* ---- Vocabulary. Later versions may add values. ---- */

typedef int32_t copyplan_direction;
/* A round trip is one buffer up and then down. Duplex is one up and another of that size down, at once. */
enum { COPYPLAN_H2D = 0, COPYPLAN_D2H = 1, COPYPLAN_ROUNDTRIP = 2, COPYPLAN_DUPLEX = 3 };

/* What the caller has. */
typedef int32_t copyplan_memory;
enum {
  COPYPLAN_MEMORY_PAGEABLE = 0,
  COPYPLAN_MEMORY_FRESH = 1, /* Never touched. */
  COPYPLAN_MEMORY_FILE = 2,  /* A mapped file. */
  COPYPLAN_MEMORY_PINNED = 3,
  COPYPLAN_MEMORY_ANY = 4, /* The caller will allocate as told. */
  COPYPLAN_MEMORY_WARM = 5 /* Pageable memory that the calling thread has just written or used. */
};

typedef int32_t copyplan_goal;
enum { COPYPLAN_GOAL_TIME = 0, COPYPLAN_GOAL_CPU = 1 };

/* Whether the caller waits for each copy, or only for the last of a burst of uploads. */
typedef int32_t copyplan_sync;
enum { COPYPLAN_SYNC_EACH = 0, COPYPLAN_SYNC_LAST = 1 };

/* The first half of a strategy: where the host bytes live. */
typedef int32_t copyplan_allocation;
enum {
  COPYPLAN_ALLOCATION_PAGEABLE = 0,
  COPYPLAN_ALLOCATION_REGISTERED = 1,
  COPYPLAN_ALLOCATION_PINNED = 2,
  COPYPLAN_ALLOCATION_WRITE_COMBINED = 3,
  COPYPLAN_ALLOCATION_MANAGED = 4,
  COPYPLAN_ALLOCATION_SVM = 5
};

/* The second half: how they cross. */
typedef int32_t copyplan_transfer;
enum {
  COPYPLAN_TRANSFER_COPY = 0,
  COPYPLAN_TRANSFER_MAP = 1,
  COPYPLAN_TRANSFER_STAGED = 2,
  COPYPLAN_TRANSFER_ZERO_COPY = 3,
  COPYPLAN_TRANSFER_ON_DEMAND = 4,
  COPYPLAN_TRANSFER_PREFETCH = 5,
  COPYPLAN_TRANSFER_RECT = 6,
  COPYPLAN_TRANSFER_LOOP = 7,
  COPYPLAN_TRANSFER_BATCH = 8,
  COPYPLAN_TRANSFER_PACKED = 9,
  COPYPLAN_TRANSFER_KERNEL = 10,
  COPYPLAN_TRANSFER_BOUNCE = 11,
  COPYPLAN_TRANSFER_QUEUED = 12
};

/* What an answer rests on. */
typedef int32_t copyplan_basis;
enum {
  COPYPLAN_BASIS_MEASURED = 0,
  COPYPLAN_BASIS_EXTRAPOLATED = 1,
  COPYPLAN_BASIS_STALE = 2,
  COPYPLAN_BASIS_IMPORTED = 3, /* Forced onto this device from other hardware. */
  COPYPLAN_BASIS_BORROWED = 4  /* From an identical GPU of this host, until this one is probed. */
};

/* Why a copy was made by the vendor's plain call although a plan might have done better. */
typedef int32_t copyplan_fallback;
enum {
  COPYPLAN_FALLBACK_NONE = 0,
  COPYPLAN_FALLBACK_NO_PROFILE = 1,
  COPYPLAN_FALLBACK_NOT_YET_REPAID = 2, /* Setting up would have cost more than it has saved so far. */
  COPYPLAN_FALLBACK_RING_BUSY = 3,
  COPYPLAN_FALLBACK_PINNING_FAILED = 4,
  COPYPLAN_FALLBACK_STRATEGY_FAILED = 5, /* As when its kernel cannot be loaded. */
  COPYPLAN_FALLBACK_PLAIN_IS_FASTER = 6, /* The plan has lately lost to it, and will be tried again. */
  COPYPLAN_FALLBACK_COMPARING = 7,       /* Now and then it is timed, to see that the plan still wins. */
  COPYPLAN_FALLBACK_NOT_ATOMIC = 8       /* Another thread's work could have landed inside the plan. */
};

/* Such as "no_profile". NULL for a value that this version does not know. */
COPYPLAN_API const char* copyplan_fallback_name(copyplan_fallback fallback);

/* Reads "15MB", "2**20", or a shape such as "1x17x80x64" with a dtype such as "float32". dtype may be NULL.
 */
COPYPLAN_API copyplan_status copyplan_parse_size(const char* text, const char* dtype, uint64_t* bytes);

/* ---- Clients: where profiles come from. ---- */

/* A client fetches a device's profile at the first question about it, and from then on a thread of its own
 * watches for a newer one. Wherever a call takes a client, NULL stands for one with default options that the
 * whole process shares. */
typedef struct copyplan_client copyplan_client;

/* Name at most one source. With none, the first that is set of COPYPLAN_SOCKET, COPYPLAN_DB and
 * COPYPLAN_PROFILE; else the system's daemon if it runs; else the user's own database. */
typedef struct copyplan_client_options {
  size_t struct_size;
  const char* socket;     /* A daemon's socket. */
  const char* database;   /* A database, which is only read. */
  const char* profile;    /* A file from `copyplan export`. */
  double timeout_seconds; /* The longest wait for the daemon. Default 2. */
  double refresh_seconds; /* How often to look for a newer profile. Default 2; negative for never. */
} copyplan_client_options;

/* Does no I/O, so it succeeds whether or not the source is there. options may be NULL. */
COPYPLAN_API copyplan_status copyplan_client_open(const copyplan_client_options* options,
                                                  copyplan_client** client);
COPYPLAN_API void copyplan_client_free(copyplan_client* client);

/* Looks for newer profiles now. If that fails, answers keep coming from the last ones. */
COPYPLAN_API copyplan_status copyplan_client_refresh(copyplan_client* client);

/* A client never probes unless this is called. Afterwards, where a database answers, making a plan, a
 * question or a diagnosis may take seconds: it runs `command`, the path of the copyplan program, to repair
 * the database or to replace a missing or stale profile. If the database cannot be written, a temporary copy
 * serves until the process exits. Copies never probe. `environment` is the command's, as for execve. Only the
 * first call counts. */
COPYPLAN_API copyplan_status copyplan_client_allow_probing(copyplan_client* client, const char* command,
                                                           const char* const* environment);

/* The next thing that the user should be told about such a database, or NULL. It is valid until this thread
 * calls again. */
COPYPLAN_API const char* copyplan_client_take_warning(copyplan_client* client);

/* These give the selector of the caller's own CUDA ordinal or cl_device_id, which holds in every process and
 * for every source of profiles. They load the driver, but open no context. */
#define COPYPLAN_DEVICE_ID_SIZE 64
COPYPLAN_API copyplan_status copyplan_cuda_device_id(int ordinal, char id[COPYPLAN_DEVICE_ID_SIZE]);
COPYPLAN_API copyplan_status copyplan_opencl_device_id(void* cl_device, char id[COPYPLAN_DEVICE_ID_SIZE]);

/* ---- Asking. It needs no GPU runtime. ---- */

/* The options of `copyplan plan`. Zero or NULL leaves one at its default. */
typedef struct copyplan_request {
  size_t struct_size;
  uint64_t bytes;     /* The whole payload. */
  const char* device; /* "cuda:0", "opencl:1", an id, a UUID or a PCI address. */
  copyplan_direction direction;
  copyplan_memory memory;
  uint64_t reuse; /* Transfers per buffer. */
  uint64_t rows;
  uint64_t pitch;
  uint64_t device_pitch;
  uint64_t pieces;
  double gpu_passes;
  double cpu_passes;
  double compute_seconds;
  const char* exclude; /* Strategies, with commas between. */
  copyplan_goal goal;
  int32_t threads;
  uint64_t pin_budget; /* In bytes, or COPYPLAN_PIN_NOTHING. */
  copyplan_sync sync;
  int32_t reserved; /* Zero. */
} copyplan_request;

#define COPYPLAN_PIN_NOTHING UINT64_MAX

/* A full answer to one request. Its strings live as long as it does. */
typedef struct copyplan_plan copyplan_plan;

typedef struct copyplan_summary {
  size_t struct_size;
  const char* device_id;
  const char* device_name;
  copyplan_basis basis;
  uint32_t candidates; /* At least 1. */
  uint64_t from_bytes; /* The best candidate wins from here to to_bytes, inclusive. */
  uint64_t to_bytes;   /* UINT64_MAX if there is no end. */
  size_t notes;
} copyplan_summary;

typedef struct copyplan_candidate {
  size_t struct_size;
  const char* strategy; /* "allocation/transfer". It lives as long as the process. */
  copyplan_allocation allocation;
  copyplan_transfer transfer;
  int32_t threads; /* Zero, like chunk_bytes, unless staged or packed. */
  int32_t extrapolated;
  uint64_t chunk_bytes;
  uint64_t pinned_bytes;
  double seconds; /* Per transfer, with setup_seconds / reuse. */
  double low_seconds;
  double high_seconds;
  double setup_seconds;  /* Once per buffer. */
  double warmup_seconds; /* Once per process; not in seconds. Loading kernels is not counted. */
  double cpu_seconds;
} copyplan_candidate;

COPYPLAN_API copyplan_status copyplan_plan_create(copyplan_client* client, const copyplan_request* request,
                                                  copyplan_plan** plan);
/* For bindings: the request is a JSON object, as the daemon's Plan method takes it. */
COPYPLAN_API copyplan_status copyplan_plan_create_from_json(copyplan_client* client, const char* request,
                                                            copyplan_plan** plan);
COPYPLAN_API void copyplan_plan_free(copyplan_plan* plan);

COPYPLAN_API copyplan_status copyplan_plan_summary(const copyplan_plan* plan, copyplan_summary* summary);
/* Rank 0 is the best; the alternatives follow in order. */
COPYPLAN_API copyplan_status copyplan_plan_candidate(const copyplan_plan* plan, size_t rank,
                                                     copyplan_candidate* candidate);
/* NULL past the last. */
COPYPLAN_API const char* copyplan_plan_note(const copyplan_plan* plan, size_t index);
/* All of the plan, in the form of `copyplan plan --json`. */
COPYPLAN_API const char* copyplan_plan_json(const copyplan_plan* plan);
/* The lines that `copyplan plan` prints, for people: their wording may change. */
COPYPLAN_API copyplan_status copyplan_plan_text(const copyplan_plan* plan, const char** text);

/* Why a copy took as long as it did, as `copyplan diagnose` tells it. Its strings live as long as it does. */
typedef struct copyplan_diagnosis copyplan_diagnosis;

/* The request is as for a plan. The observation is a JSON object too: "took" is seconds, or text such as
 * "70ms" or "2.7GB/s", and "first_call_only" and "synced" may be true. */
COPYPLAN_API copyplan_status copyplan_diagnosis_create_from_json(copyplan_client* client, const char* request,
                                                                 const char* observation,
                                                                 copyplan_diagnosis** diagnosis);
COPYPLAN_API void copyplan_diagnosis_free(copyplan_diagnosis* diagnosis);
COPYPLAN_API const char* copyplan_diagnosis_json(const copyplan_diagnosis* diagnosis);
COPYPLAN_API const char* copyplan_diagnosis_text(const copyplan_diagnosis* diagnosis);

/* A request prepared for every size, for hot loops. It follows re-probes by itself. */
typedef struct copyplan_question copyplan_question;

typedef struct copyplan_answer {
  size_t struct_size;
  const char* strategy; /* It lives as long as the process. */
  copyplan_allocation allocation;
  copyplan_transfer transfer;
  int32_t threads;
  int32_t extrapolated;
  uint64_t chunk_bytes;
  double seconds;
  double warmup_seconds;
} copyplan_answer;

/* The request's bytes are ignored. NULL asks with every default. */
COPYPLAN_API copyplan_status copyplan_question_create(copyplan_client* client,
                                                      const copyplan_request* request,
                                                      copyplan_question** question);
COPYPLAN_API copyplan_status copyplan_question_create_from_json(copyplan_client* client, const char* request,
                                                                copyplan_question** question);
COPYPLAN_API void copyplan_question_free(copyplan_question* question);

/* The best candidate for this size, with no allocation, lock or system call. The one exception is the first
 * call in a forked child, which starts that process's watching thread. */
COPYPLAN_API copyplan_status copyplan_question_ask(const copyplan_question* question, uint64_t bytes,
                                                   copyplan_answer* answer);

/* ---- Doing. ---- */

/* Carries out plans on one device. It needs no profile: without one it stages large copies on trial. It
 * leaves the thread's current CUDA device and context as they were. Make one per device and keep it. */
typedef struct copyplan_mover copyplan_mover;

/* Takes the caller's own ordinal. Each call works in the first of these contexts that lives on this device:
 * that of its stream, unless that is a default one; the one that the mover was made in, if it owns the device
 * memory; the thread's current one; the one that the mover was made in; that of the device memory; the
 * primary one, which is the CUDA runtime's.
 *
 * The mover outlives a context that is destroyed or reset between calls. That context's tickets then fail,
 * unless they were seen to be done, and its pinned buffers must not be used. Both may still be freed.
 * Another thread may capture a graph during any call. */
COPYPLAN_API copyplan_status copyplan_mover_create_cuda(copyplan_client* client, int ordinal,
                                                        copyplan_mover** mover);
/* For every queue on this context and device. */
COPYPLAN_API copyplan_status copyplan_mover_create_opencl(copyplan_client* client, void* cl_context,
                                                          void* cl_device, copyplan_mover** mover);
/* The same, for the context and device of a cl_command_queue. */
COPYPLAN_API copyplan_status copyplan_mover_create_for_queue(copyplan_client* client, void* cl_queue,
                                                             copyplan_mover** mover);
/* A second handle of `mover`, with the same rings, for device memory that no other thread's work touches
 * during a call, such as a new allocation. Its copies may be several operations of their stream, and so need
 * no private copy on the device. */
COPYPLAN_API copyplan_status copyplan_mover_create_exclusive(const copyplan_mover* mover,
                                                             copyplan_mover** exclusive);
/* The ring, its threads, the kernels and the freed buffers go once the mover's tickets and other handles have
 * been freed too. On CUDA, whichever call frees the last of them waits for every kernel that runs in the
 * context.
 */
COPYPLAN_API void copyplan_mover_free(copyplan_mover* mover);

/* The caller's ordinal of the device that owns a CUDA device pointer. */
COPYPLAN_API copyplan_status copyplan_cuda_ordinal_of(const void* device_pointer, int* ordinal);

/* The CPUs that plans and movers take this process to have: those of any of its threads, and OpenMP's places.
 * Stores the first `capacity` of them, and how many there are. */
COPYPLAN_API copyplan_status copyplan_process_cpus(int* cpus, size_t capacity, size_t* count);

/* For copyplan_request's device. It lives as long as the mover. */
COPYPLAN_API const char* copyplan_mover_device_id(const copyplan_mover* mover);

/* Sets up all that copies need now, not once it would have paid for itself: the staging ring, its threads,
 * the kernels and 32 MiB of device memory. On CUDA it waits for every kernel that runs in the
 * context. Without it, so does one copy of rows or pieces, once going without kernels has cost 250 ms.
 * Kernels that cannot be loaded do not fail it: the copies that go without them give the reason. */
COPYPLAN_API copyplan_status copyplan_mover_prepare(copyplan_mover* mover);

/* A fallback's cause in words, such as why there is no profile or what the driver said. Valid until this
 * thread's next call of this function. Never NULL. */
COPYPLAN_API const char* copyplan_mover_explain(const copyplan_mover* mover, copyplan_fallback fallback);

/* How a copy was made. */
typedef struct copyplan_outcome {
  size_t struct_size;
  const char* strategy; /* It lives as long as the process. */
  copyplan_allocation allocation;
  copyplan_transfer transfer;
  int32_t threads;
  copyplan_fallback fallback;
  uint64_t chunk_bytes;
} copyplan_outcome;

/* In every copy below:
 *  - device is a CUDA device pointer or a cl_mem, and device_offset counts bytes from it.
 *  - stream is a cudaStream_t (NULL for the legacy default stream) or a cl_command_queue. The copy is ordered
 *    after the work already in it, and later work in it sees the data.
 *  - Each block, rectangle, array or piece is one operation of the stream, as the vendor's call is, whatever
 *    other threads enqueue there. For that it may pass through private device memory of its own size.
 *  - outcome may be NULL.
 *  - The library sees for itself whether the host memory is pinned, and never leaves it registered.
 *
 * When one of the blocking forms returns, the host memory may be reused or freed, and a download may be read.
 * The end of an upload may still be on its way: another stream must wait for this one before it reads it. */
COPYPLAN_API copyplan_status copyplan_upload(copyplan_mover* mover, void* device, size_t device_offset,
                                             const void* host, size_t bytes, void* stream,
                                             copyplan_outcome* outcome);
COPYPLAN_API copyplan_status copyplan_download(copyplan_mover* mover, void* host, const void* device,
                                               size_t device_offset, size_t bytes, void* stream,
                                               copyplan_outcome* outcome);

/* For bursts of uploads, as cudaMemcpyAsync from pageable memory: the source has its bytes at the call and
 * may change on return. Up to 16 MiB are read into the ring and sent as one operation of the stream, without
 * a wait for the work already in it. The call waits as copyplan_upload does for more than that, for pinned
 * memory, and where the vendor's call must be made and waits. */
COPYPLAN_API copyplan_status copyplan_upload_nowait(copyplan_mover* mover, void* device, size_t device_offset,
                                                    const void* host, size_t bytes, void* stream,
                                                    copyplan_outcome* outcome);

/* Separate allocations on both sides, such as the tensors of a model, as one job. Their destinations must not
 * overlap. On return all have arrived, and the outcome is that of most of the bytes. This struct will
 * never grow. */
typedef struct copyplan_block {
  void* host;   /* An upload only reads through it. */
  void* device; /* A download only reads through it. */
  size_t device_offset;
  size_t bytes;
} copyplan_block;

COPYPLAN_API copyplan_status copyplan_upload_blocks(copyplan_mover* mover, const copyplan_block* blocks,
                                                    size_t count, void* stream, copyplan_outcome* outcome);
COPYPLAN_API copyplan_status copyplan_download_blocks(copyplan_mover* mover, const copyplan_block* blocks,
                                                      size_t count, void* stream, copyplan_outcome* outcome);

/* `count` rows of `width` bytes. A pitch is the distance between the starts of rows; zero means the width. */
typedef struct copyplan_rows {
  size_t struct_size;
  size_t width;
  size_t count;
  size_t host_pitch;
  size_t device_pitch;
} copyplan_rows;

COPYPLAN_API copyplan_status copyplan_upload_rows(copyplan_mover* mover, void* device, size_t device_offset,
                                                  const void* host, const copyplan_rows* rows, void* stream,
                                                  copyplan_outcome* outcome);
COPYPLAN_API copyplan_status copyplan_download_rows(copyplan_mover* mover, void* host, const void* device,
                                                    size_t device_offset, const copyplan_rows* rows,
                                                    void* stream, copyplan_outcome* outcome);

/* Strides are in bytes, and may be negative or, in the source, zero. This struct will never grow. */
typedef struct copyplan_axis {
  size_t length;
  ptrdiff_t host_stride;
  ptrdiff_t device_stride;
} copyplan_axis;

/* A strided array. In the calls below, host and device_offset are those of its first element, and
 * device_offset must cover what negative strides reach back. The device's bytes between its elements must be
 * readable. `mask` is NULL, or has a byte for each byte of an element: where that is zero, the destination
 * keeps its value. */
typedef struct copyplan_array {
  size_t struct_size;
  size_t element_bytes;
  const copyplan_axis* axes;
  size_t axis_count;
  const uint8_t* mask;
} copyplan_array;

/* If the device's side is more than one rectangle, these may load the kernels as copyplan_mover_prepare does,
 * and take device memory of the array's size. Without either, they copy rectangles while the stream is held,
 * and fail if that stalls for 10 s, as beside another thread's cudaFree. */
COPYPLAN_API copyplan_status copyplan_upload_array(copyplan_mover* mover, void* device, size_t device_offset,
                                                   const void* host, const copyplan_array* array,
                                                   void* stream, copyplan_outcome* outcome);
COPYPLAN_API copyplan_status copyplan_download_array(copyplan_mover* mover, void* host, const void* device,
                                                     size_t device_offset, const copyplan_array* array,
                                                     void* stream, copyplan_outcome* outcome);

/* Pieces may differ in size. Their destinations must overlap neither each other nor the list, which is read
 * until the call returns. This struct will never grow. */
typedef struct copyplan_piece {
  void* host; /* An upload only reads through it. */
  size_t device_offset;
  size_t bytes;
} copyplan_piece;

/* With CUDA, device may be NULL, and then each device_offset is a whole device address. */
COPYPLAN_API copyplan_status copyplan_upload_pieces(copyplan_mover* mover, void* device,
                                                    const copyplan_piece* pieces, size_t count, void* stream,
                                                    copyplan_outcome* outcome);
COPYPLAN_API copyplan_status copyplan_download_pieces(copyplan_mover* mover, const void* device,
                                                      const copyplan_piece* pieces, size_t count,
                                                      void* stream, copyplan_outcome* outcome);

/* Between a file and the device, through the staging ring. `file` is a descriptor that was opened without
 * O_DIRECT and O_APPEND; its position is neither used nor changed. On return the stream has drained.
 *
 * A file that ends too early, or shrinks meanwhile, is COPYPLAN_BAD_INPUT. If the system refuses a read or a
 * write, as on a full disk, the status is COPYPLAN_FAILED and errno says why; after any other failure errno
 * is 0. The destination may then hold any bytes. A download neither truncates the file nor syncs it, and is
 * fastest with O_RDWR. */
COPYPLAN_API copyplan_status copyplan_upload_file(copyplan_mover* mover, void* device, size_t device_offset,
                                                  int file, uint64_t file_offset, size_t bytes, void* stream,
                                                  copyplan_outcome* outcome);
COPYPLAN_API copyplan_status copyplan_download_file(copyplan_mover* mover, int file, uint64_t file_offset,
                                                    const void* device, size_t device_offset, size_t bytes,
                                                    void* stream, copyplan_outcome* outcome);

/* Many parts of one file as one job. They may come in any order, and their destinations must not overlap.
 * This struct will never grow. */
typedef struct copyplan_file_piece {
  uint64_t file_offset;
  void* device; /* A download only reads through it. */
  size_t device_offset;
  size_t bytes;
} copyplan_file_piece;

/* Called on the calling thread, about ten times a second and at the end, with the bytes copied so far. Any
 * result but 0 stops an unfinished copy, which then fails with ECANCELED. It may be NULL. */
typedef int (*copyplan_progress)(void* user, uint64_t bytes);

COPYPLAN_API copyplan_status copyplan_upload_file_pieces(copyplan_mover* mover, int file,
                                                         const copyplan_file_piece* pieces, size_t count,
                                                         copyplan_progress progress, void* user, void* stream,
                                                         copyplan_outcome* outcome);
COPYPLAN_API copyplan_status copyplan_download_file_pieces(copyplan_mover* mover, int file,
                                                           const copyplan_file_piece* pieces, size_t count,
                                                           copyplan_progress progress, void* user,
                                                           void* stream, copyplan_outcome* outcome);

/* An asynchronous copy. Its host memory is in use until copyplan_ticket_poll has reported it done, or
 * copyplan_ticket_wait or copyplan_ticket_free has returned. An upload's source must hold its final bytes at
 * the call. Use a ticket from one thread at a time. */
typedef struct copyplan_ticket copyplan_ticket;

COPYPLAN_API copyplan_status copyplan_upload_async(copyplan_mover* mover, void* device, size_t device_offset,
                                                   const void* host, size_t bytes, void* stream,
                                                   copyplan_ticket** ticket);
COPYPLAN_API copyplan_status copyplan_download_async(copyplan_mover* mover, void* host, const void* device,
                                                     size_t device_offset, size_t bytes, void* stream,
                                                     copyplan_ticket** ticket);
COPYPLAN_API copyplan_status copyplan_ticket_poll(copyplan_ticket* ticket, int* done);
COPYPLAN_API copyplan_status copyplan_ticket_wait(copyplan_ticket* ticket, copyplan_outcome* outcome);
/* Waits first, and drops any failure. */
COPYPLAN_API void copyplan_ticket_free(copyplan_ticket* ticket);

/* Host memory that the library allocated, or the registration of the caller's own. */
typedef struct copyplan_buffer copyplan_buffer;

/* Pageable or pinned memory, whichever is cheaper over `reuse` transfers in this direction. */
COPYPLAN_API copyplan_status copyplan_buffer_allocate(copyplan_mover* mover, size_t bytes,
                                                      copyplan_direction direction, uint64_t reuse,
                                                      copyplan_buffer** buffer);
/* Pinned memory, from the vendor's call or from huge pages, whichever is faster at this size. */
COPYPLAN_API copyplan_status copyplan_buffer_allocate_pinned(copyplan_mover* mover, size_t bytes,
                                                             copyplan_buffer** buffer);
/* Keeps the caller's memory pinned until the buffer is freed. Free the buffer before the memory. */
COPYPLAN_API copyplan_status copyplan_buffer_register(copyplan_mover* mover, void* host, size_t bytes,
                                                      copyplan_buffer** buffer);
/* With CUDA, releasing pinned memory waits for every kernel that runs in the context. So memory that the
 * library allocated is released later, and this call does not wait: up to 1 GiB a device, or half of the pin
 * budget. It does wait beyond that, after its mover has gone, and for a registration. So does an allocation
 * that fails, since it releases what was kept and tries again. */
COPYPLAN_API void copyplan_buffer_free(copyplan_buffer* buffer);

COPYPLAN_API void* copyplan_buffer_data(const copyplan_buffer* buffer);
COPYPLAN_API size_t copyplan_buffer_size(const copyplan_buffer* buffer);
COPYPLAN_API copyplan_allocation copyplan_buffer_allocation(const copyplan_buffer* buffer);

#ifdef __cplusplus
}
#endif

#endif
