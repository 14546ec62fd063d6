//go:build ofi && linux && cgo

#define _GNU_SOURCE
#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>

#include "bridge.h"

static struct {
	uint32_t (*version)(void);
	int (*getinfo)(uint32_t, const char *, const char *, uint64_t, const struct fi_info *, struct fi_info **);
	struct fi_info *(*dupinfo)(const struct fi_info *);
	void (*freeinfo)(struct fi_info *);
	const char *(*strerror)(int);
	int (*fabric)(struct fi_fabric_attr *, struct fid_fabric **, void *);
} lib;

static int has_omni_path(void) {
	glob_t found;
	if (glob("/sys/class/infiniband/hfi1_*", GLOB_NOSORT, NULL, &found))
		return 0;
	globfree(&found);
	return 1;
}

// These are defaults for C alone: Go has its own copy of the environment. They are set before there are
// threads, since adding a variable is not safe afterwards.
__attribute__((constructor)) static void set_defaults(void) {
	// A registration cache learns of freed pages by hooking libc, which Go's allocator does not use.
	setenv("FI_MR_CACHE_MAX_COUNT", "0", 0);
	setenv("UCX_RCACHE_ENABLE", "n", 0);
	// OPX opens no domain without a monitor. This one is told by the kernel, and so sees what Go frees.
	setenv("FI_MR_CACHE_MONITOR", has_omni_path() ? "userfaultfd" : "disabled", 0);
	// EFA would reach neighbours through C's shm, which crashes on a peer in this process that has closed.
	setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 0);
	// The PSM libraries would take over the fatal signals while they load.
	setenv("IPATH_NO_BACKTRACE", "1", 0);
	setenv("HFI_NO_BACKTRACE", "1", 0);
}

// Providers install signal handlers as they start, and Go cannot live with them: a nil dereference
// would end the process. So the calls that start them put the old handlers back.
static const int guarded[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
enum { GUARDED = sizeof guarded / sizeof guarded[0] };
static struct sigaction saved[GUARDED];
static int guarding; // calls under way
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;

static void save_handlers(void) {
	pthread_mutex_lock(&guard);
	if (guarding++ == 0)
		for (int i = 0; i < GUARDED; i++)
			sigaction(guarded[i], NULL, &saved[i]);
	pthread_mutex_unlock(&guard);
}

static int restore_handlers(int result) {
	pthread_mutex_lock(&guard);
	guarding--;
	void (*of_go)(int) = saved[0].sa_handler;
	for (int i = 0; i < GUARDED; i++) {
		struct sigaction now;
		sigaction(guarded[i], NULL, &now);
		// A change to one of the last three came from package os/signal, and stands.
		if (now.sa_handler != saved[i].sa_handler && now.sa_handler != of_go && now.sa_handler != SIG_IGN &&
		    now.sa_handler != SIG_DFL)
			sigaction(guarded[i], &saved[i], NULL);
	}
	pthread_mutex_unlock(&guard);
	return result;
}

// start makes the library read its settings. FI_PROVIDER is hidden from it, since "ofi:tcp" would filter
// out everything. Replacing a value, unlike adding or removing one, is safe beside other threads.
static void start(void) {
	const char *value = getenv("FI_PROVIDER");
	char *kept = value ? strdup(value) : NULL;
	if (kept)
		setenv("FI_PROVIDER", "^gofabric", 1);
	struct fi_info *providers = NULL;
	if (lib.getinfo(FI_VERSION(1, 5), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &providers) == 0)
		lib.freeinfo(providers);
	if (kept)
		setenv("FI_PROVIDER", kept, 1);
	free(kept);
}

const char *gf_load(void) {
	save_handlers();
	void *so = dlopen("libfabric.so.1", RTLD_NOW | RTLD_GLOBAL);
	int found = so && (lib.version = dlsym(so, "fi_version")) && (lib.getinfo = dlsym(so, "fi_getinfo")) &&
		    (lib.dupinfo = dlsym(so, "fi_dupinfo")) && (lib.freeinfo = dlsym(so, "fi_freeinfo")) &&
		    (lib.strerror = dlsym(so, "fi_strerror")) && (lib.fabric = dlsym(so, "fi_fabric"));
	const char *failure = found ? NULL : strdup(dlerror());
	if (found)
		start();
	restore_handlers(0);
	return failure;
}

uint32_t gf_version(void) { return lib.version(); }
struct fi_info *gf_dupinfo(const struct fi_info *info) { return lib.dupinfo(info); }
void gf_freeinfo(struct fi_info *info) { lib.freeinfo(info); }
const char *gf_strerror(int err) { return lib.strerror(err); }

int gf_getinfo(const char *node, const char *service, uint64_t flags, const struct fi_info *hints, struct fi_info **out) {
	// The version settles the layout of what is passed, so both the headers and the library must know it.
	uint32_t version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);
	if (lib.version() < version)
		version = lib.version();
	save_handlers();
	return restore_handlers(lib.getinfo(version, node, service, flags, hints, out));
}

int gf_fabric(struct fi_info *info, struct fid_fabric **out) {
	save_handlers();
	return restore_handlers(lib.fabric(info->fabric_attr, out, NULL));
}

int gf_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out) {
	save_handlers();
	return restore_handlers(fi_domain(fabric, info, out, NULL));
}

int gf_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out) {
	save_handlers();
	return restore_handlers(fi_endpoint(domain, info, out, NULL));
}

int gf_enable(struct fid_ep *ep) {
	save_handlers();
	return restore_handlers(fi_enable(ep));
}
