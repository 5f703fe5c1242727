/* Two threads pass numbered messages through a ring and back, with pauses that send each into every kind of wait. */
#define _GNU_SOURCE
#include "ring.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STRIDE = 128, WORDS = STRIDE / 8, START = 1000 };

typedef struct {
    fe_ring out, in;
    fe_bell *bell;
    uint64_t sent, received, to_send, to_receive, overslept;
    unsigned seed;
} side;

static bool can_move(void *context)
{
    side *self = context;
    return (self->sent < self->to_send && fe_ring_claim(&self->out)) || fe_ring_peek(&self->in);
}

static void *run(void *context)
{
    side *self = context;
    while (self->sent < self->to_send || self->received < self->to_receive) {
        int luck = rand_r(&self->seed);
        if (luck % 2000 == 0)
            usleep(luck % 1500);
        if (luck % 7 == 0 || !fe_await_briefly(self->bell, luck % 2 ? self->out.peer : NULL, can_move, self)) {
            int64_t began = fe_now();
            while (!fe_await_asleep(self->bell, can_move, self)) {
            }
            self->overslept += fe_now() - began >= FE_SLEEP_NS;
        }
        uint64_t *slot = self->sent < self->to_send ? fe_ring_claim(&self->out) : NULL;
        if (slot) {
            for (int word = 1; word < WORDS; word++)
                slot[word] = self->sent * word;
            self->sent++;
            fe_ring_publish(&self->out);
        }
        const uint64_t *message = fe_ring_peek(&self->in);
        if (message) {
            for (int word = 1; word < WORDS; word++)
                if (message[word] != self->received * word)
                    exit(2);
            self->received++;
            fe_ring_release(&self->in);
            fe_bell_ring(self->in.peer);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    uint64_t count = argc > 1 ? strtoull(argv[1], NULL, 10) : 0, received = 0, overslept = 0;
    for (uint64_t depth = 1; depth <= 64; depth *= 4) {
        static fe_bell bells[2];
        char *memory[2];
        side sides[2];
        for (int index = 0; index < 2; index++)
            memory[index] = memset(aligned_alloc(FE_APART, fe_ring_size(STRIDE, depth)), 0, fe_ring_size(STRIDE, depth));
        for (int index = 0; index < 2; index++) {
            fe_bell *peer = &bells[1 - index];
            sides[index] = (side){fe_ring_open(memory[index], STRIDE, depth, START, peer),
                                  fe_ring_open(memory[1 - index], STRIDE, depth, START, peer),
                                  &bells[index], 0, 0, count >> index, count >> (1 - index), 0, depth + index};
        }
        pthread_t other;
        pthread_create(&other, NULL, run, &sides[1]);
        run(&sides[0]);
        pthread_join(other, NULL);
        for (int index = 0; index < 2; index++) {
            received += sides[index].received;
            overslept += sides[index].overslept;
            free(memory[index]);
        }
    }
    printf("%llu %llu\n", (unsigned long long)received, (unsigned long long)overslept);
    return 0;
}
