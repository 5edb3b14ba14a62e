// prefetch.cl: OpenCL's own prefetch() does nothing on PoCL. Any address is safe.
#if defined(__x86_64__) || defined(__aarch64__)
#define TFCL_PREFETCH(address) __builtin_prefetch((void *)(ulong)(address), 0, 2)
#else
#define TFCL_PREFETCH(address)
#endif
