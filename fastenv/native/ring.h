/* A lock-free ring of fixed-size slots between one producer and one consumer, and a way to wait on it.
 *
 * Each slot starts with its sequence number, so a message and the news of it arrive in one cache line.
 * The stores that a sleeper waits for are sequentially consistent: either the sleeper sees the store,
 * or the writer sees that it sleeps. Valid as C (with _GNU_SOURCE) and as C++.
 */
#ifndef FASTENV_RING_H
#define FASTENV_RING_H

#include <linux/futex.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FE_LOAD(place) __atomic_load_n(place, __ATOMIC_SEQ_CST)
#define FE_STORE(place, value) __atomic_store_n(place, value, __ATOMIC_SEQ_CST)
/* Two cache lines, since processors fetch them in pairs. */
#define FE_APART 128

static inline int64_t fe_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* What one process sleeps on. */
typedef struct __attribute__((aligned(FE_APART))) {
    uint32_t sleeping;
    int32_t cpu; /* where its owner last waited */
    int64_t crowded_until;
} fe_bell;

static inline void fe_bell_ring(fe_bell *bell)
{
    if (FE_LOAD(&bell->sleeping) && __atomic_exchange_n(&bell->sleeping, 0, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &bell->sleeping, FUTEX_WAKE, 1, NULL, NULL, 0);
}

#define FE_SPINS 128
#define FE_YIELD_NS 500000
#define FE_TIME_SLICE_NS 1000000
#define FE_CROWDED_NS 50000000
#define FE_SLEEP_NS 100000000

/* Yield until `ready`, for a short time. A `peer` that has a core of its own is first awaited without a system call. */
static inline bool fe_await_briefly(fe_bell *own, const fe_bell *peer, bool (*ready)(void *), void *context)
{
    if (peer) {
        int32_t cpu = sched_getcpu();
        if (FE_LOAD(&own->cpu) != cpu)
            FE_STORE(&own->cpu, cpu);
        for (int spins = FE_LOAD(&peer->cpu) == cpu ? 0 : FE_SPINS; spins > 0; spins--) {
            if (ready(context))
                return true;
#if defined(__x86_64__)
            __builtin_ia32_pause();
#endif
        }
    }
    if (ready(context))
        return true;
    int64_t now = fe_now(), deadline = now + FE_YIELD_NS;
    while (now > own->crowded_until && now < deadline) {
        int64_t before = now;
        sched_yield();
        now = fe_now();
        /* Yielding to a busy process costs its whole time slice, while a sleeper is woken ahead of it. */
        if (now - before > FE_TIME_SLICE_NS)
            own->crowded_until = now + FE_CROWDED_NS;
        if (ready(context))
            return true;
    }
    return false;
}

/* Sleep until the bell rings, a signal comes or FE_SLEEP_NS pass. */
static inline bool fe_await_asleep(fe_bell *own, bool (*ready)(void *), void *context)
{
    struct timespec longest = {0, FE_SLEEP_NS};
    FE_STORE(&own->sleeping, 1);
    bool found = ready(context);
    if (!found)
        syscall(SYS_futex, &own->sleeping, FUTEX_WAIT, 1, &longest, NULL, 0);
    FE_STORE(&own->sleeping, 0);
    return found || ready(context);
}

/* One side's private view of a ring. The shared part is the count of slots taken, and then the slots. */
typedef struct {
    char *memory;
    fe_bell *peer;
    uint64_t stride, depth;
    uint64_t position;
    uint64_t limit; /* the producer may fill up to here without looking at the consumer's count */
} fe_ring;

static inline uint64_t fe_ring_size(uint64_t stride, uint64_t depth) { return FE_APART + stride * depth; }

/* `depth` is a power of two. Both sides start at the same `position`, past any that this memory has seen. */
static inline fe_ring fe_ring_open(char *memory, uint64_t stride, uint64_t depth, uint64_t position, fe_bell *peer)
{
    fe_ring ring = {memory, peer, stride, depth, position, position + depth};
    return ring;
}

static inline uint64_t *fe_ring_slot(const fe_ring *ring)
{
    return (uint64_t *)(ring->memory + FE_APART + (ring->position & (ring->depth - 1)) * ring->stride);
}

/* The slot to fill, or NULL if the ring is full. Its first eight bytes are the ring's. */
static inline void *fe_ring_claim(fe_ring *ring)
{
    if (ring->position == ring->limit) {
        uint64_t limit = FE_LOAD((uint64_t *)ring->memory) + ring->depth;
        if (limit <= ring->position)
            return NULL;
        ring->limit = limit;
    }
    return fe_ring_slot(ring);
}

static inline void fe_ring_publish(fe_ring *ring)
{
    FE_STORE(fe_ring_slot(ring), ring->position + 1);
    ring->position++;
    fe_bell_ring(ring->peer);
}

/* The oldest slot not yet released, or NULL if the ring is empty. */
static inline const void *fe_ring_peek(const fe_ring *ring)
{
    uint64_t *slot = fe_ring_slot(ring);
    return FE_LOAD(slot) == ring->position + 1 ? slot : NULL;
}

/* A producer that may be waiting for room also needs its bell rung. */
static inline void fe_ring_release(fe_ring *ring)
{
    FE_STORE((uint64_t *)ring->memory, ++ring->position);
}

#endif
