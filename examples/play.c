/* Plays episodes of any exported model, with no Python in the process:
 *
 *     fastenv export tcp --name model
 *     cc -O2 examples/play.c -Iexport -Lexport -lmodel -Wl,-rpath,"$PWD/export" -o play && ./play
 *
 * It follows the learned table if one was exported with --table, and otherwise picks among the legal actions.
 * The checksum covers every byte that the library wrote.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"
#if __has_include("model_table.h")
#include "model_table.h"
#endif

enum { EPISODES = 64, SEED = 7, MOST_STEPS = 100 };

static model_state states[EPISODES];
static model_observation observations[EPISODES];
static model_mask masks[EPISODES];
static int32_t actions[EPISODES];
static float rewards[EPISODES];
static bool terminated[EPISODES];

static size_t failed_row;
static uint32_t checksum = 2166136261u;

static void require(int status) {
    if (status == MODEL_OK) return;
    fprintf(stderr, "%s, row %zu: %s\n", MODEL_NAME, failed_row, model_message(status));
    exit(EXIT_FAILURE);
}

/* FNV-1a */
static void add_to_checksum(const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) checksum = (checksum ^ ((const unsigned char *)data)[i]) * 16777619u;
}

/* A terminal state ignores its action, so any will do there. */
static int32_t choose(int episode) {
#ifdef MODEL_TABLE_ROWS
    int32_t row;
    require(model_rows(&states[episode], 1, &row, &failed_row));
    return model_policy[row] < 0 ? 0 : model_policy[row];
#else
    uint32_t legal = 0;
    for (int32_t action = 0; action < MODEL_NUM_ACTIONS; action++)
        if (masks[episode].legal[action]) legal++;
    if (!legal) return 0;
    uint32_t skipped = (checksum >> episode % 24) % legal;
    int32_t action = 0;
    while (!masks[episode].legal[action] || skipped--) action++;
    return action;
#endif
}

int main(void) {
    if (model_layout() != MODEL_LAYOUT) return fputs("model.h is not this library's header\n", stderr), EXIT_FAILURE;
    double total = 0;
    require(model_reset(states, EPISODES, SEED, 0, &failed_row));
    for (int step = 1; step <= MOST_STEPS && step <= MODEL_TIME_LIMIT; step++) {
        require(model_observe(states, EPISODES, observations, &failed_row));
        require(model_legal(states, EPISODES, masks, &failed_row));
        add_to_checksum(observations, sizeof observations);
        add_to_checksum(masks, sizeof masks);
        for (int episode = 0; episode < EPISODES; episode++) actions[episode] = choose(episode);
        require(model_step(states, actions, EPISODES, SEED, 0, step, states, rewards, terminated, &failed_row));
        add_to_checksum(states, sizeof states);
        add_to_checksum(rewards, sizeof rewards);
        add_to_checksum(terminated, sizeof terminated);
        for (int episode = 0; episode < EPISODES; episode++) total += rewards[episode];
    }
    printf("%s: rewards per episode %.3f, checksum %08" PRIx32 "\n", MODEL_NAME, total / EPISODES, checksum);
    return EXIT_SUCCESS;
}
