// Each function here is one cgo call. Those that take a context push it and pop it again, because the goroutine may be
// on another thread by its next call, and that thread's own context must stay as it is.

#include <stddef.h>
#include <stdint.h>

// outcome is the first driver call that failed, or has code 0. The driver's handles travel as integers, since they need
// not be pointers that Go's collector would accept.
typedef struct {
	int code;
	const char *call;
	uint64_t value;
	void *host;
} outcome;

typedef struct {
	uint64_t context, start;
	size_t size;
	unsigned type, mapped, managed;
	int ordinal;
} placement;

// gfcu_open returns the loader's complaint, or NULL. gfcu_lacks returns a function that the library lacks, or NULL.
const char *gfcu_open(void);
const char *gfcu_lacks(void);
const char *gfcu_error_name(int code);
const char *gfcu_error_text(int code);

outcome gfcu_start(void);
outcome gfcu_count(void);
outcome gfcu_retain(int ordinal);
outcome gfcu_release(int ordinal);
outcome gfcu_locate(uint64_t pointer, placement *p);
outcome gfcu_push(uint64_t context);
outcome gfcu_pop(void);

outcome gfcu_alloc(uint64_t context, size_t size);
outcome gfcu_free(uint64_t context, uint64_t pointer);
outcome gfcu_alloc_host(uint64_t context, size_t size);
outcome gfcu_free_host(uint64_t context, void *host);

outcome gfcu_open_stream(uint64_t context);
outcome gfcu_close_stream(uint64_t context, uint64_t stream);
outcome gfcu_copy(uint64_t context, uint64_t stream, int to_device, uint64_t pointer, void *host, size_t size);
outcome gfcu_start_copy(uint64_t context, uint64_t stream, int to_device, uint64_t pointer, void *host, size_t size);
outcome gfcu_finish_copy(uint64_t context, uint64_t event);
