/* What Python and the simulations share: one anonymous file, and the requests on a socket.
 *
 *   fe_header | an fe_lane for each simulation | the spaces as JSON | the batch | two rings for each lane
 *
 * Python makes the first two parts. The first simulation knows the spaces, so it adds the rest.
 */
#ifndef FASTENV_LAYOUT_H
#define FASTENV_LAYOUT_H

#include "ring.h"

/* The first thing that a program says. Raise the number with any change to this file, ring.h or the JSON. */
#define FE_GREETING "fastenv layout 2"

#define FE_MOST_DEPTH 64
#define FE_MOST_REQUEST 131072
#define FE_TAIL 4096
#define FE_TEXT 232

typedef struct {
    fe_bell agent;
    uint32_t lanes;
    uint32_t roomy; /* there is a core for each process */
    uint32_t widens_integers; /* any Box of them, or of bools, is observed as int64 */
    int64_t exit_timeout_ns;
    uint32_t spoiled; /* how many processes have failed after their last observation */
    int32_t spoiled_status;
    uint64_t size; /* of the file; zero until the fields below are set */
    uint64_t form; /* a hash of the spaces, apart from their bounds */
    uint64_t json_offset, json_size, batch_offset, rings_offset;
    uint64_t observation_size, action_size;
} fe_header;

/* An episode is known by its ticket, which is also where its rings start. */
typedef struct {
    fe_bell simulation;
    uint64_t wanted; /* a process with another ticket is to stop */
    uint64_t finishing; /* it has no more to report, and may be writing its files */
    uint64_t exited;
    uint64_t run;
    int64_t started_at;
    int32_t pid, wait_status;
    uint64_t tail_size;
    char tail[FE_TAIL]; /* the end of standard error */
    uint64_t written;   /* the bytes of the batch that a large observation has filled so far */
} fe_lane;

enum { FE_MORE_TEXT, FE_STREAMED, FE_ASKS, FE_GAME_OVER, FE_SIMULATION_END };

/* Longer text comes ahead, in FE_MORE_TEXT reports. A streamed observation follows its report; others are in the batch. */
typedef struct {
    uint64_t sequence;
    uint32_t kind;
    float reward;
    uint64_t text_size;
    char text[FE_TEXT];
} fe_report;

/* The action follows, after padding that aligns any element type. */
typedef struct {
    uint64_t sequence, padding;
} fe_answer;

/* Comes with the file's descriptor, and is followed by the arguments, each ending in a zero byte. */
typedef struct {
    uint64_t lane;
    uint64_t ticket; /* zero only stops the lane's process */
    uint64_t run;
    int64_t run_offset; /* added to a run number that the scenario sets; if negative, `run` stands */
    int64_t grace_ns; /* how long the lane's process has to stop, before it is killed */
} fe_request;

static inline uint64_t fe_round_up(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

static inline uint64_t fe_control_size(uint64_t lanes) { return sizeof(fe_header) + lanes * sizeof(fe_lane); }

static inline fe_lane *fe_lane_at(fe_header *header, uint64_t lane) { return (fe_lane *)(header + 1) + lane; }

static inline uint64_t fe_depth(uint64_t stride)
{
    uint64_t depth = FE_MOST_DEPTH;
    while (depth > 2 && depth * stride > (1u << 20))
        depth /= 2;
    return depth;
}

static inline uint64_t fe_report_stride(const fe_header *header)
{
    return fe_round_up(sizeof(fe_report) + header->observation_size, FE_APART);
}

static inline uint64_t fe_answer_stride(const fe_header *header)
{
    return fe_round_up(sizeof(fe_answer) + header->action_size, FE_APART);
}

/* Where a lane's rings start; for the number of lanes, where the file ends. */
static inline uint64_t fe_rings_offset(const fe_header *header, uint64_t lane)
{
    uint64_t up = fe_report_stride(header), down = fe_answer_stride(header);
    return header->rings_offset + lane * (fe_ring_size(up, fe_depth(up)) + fe_ring_size(down, fe_depth(down)));
}

/* `file` maps the whole file. */
static inline void fe_open_rings(char *file, uint64_t lane, uint64_t ticket, fe_bell *peer, fe_ring *reports, fe_ring *answers)
{
    const fe_header *header = (const fe_header *)file;
    uint64_t up = fe_report_stride(header), down = fe_answer_stride(header);
    char *memory = file + fe_rings_offset(header, lane);
    *reports = fe_ring_open(memory, up, fe_depth(up), ticket, peer);
    *answers = fe_ring_open(memory + fe_ring_size(up, fe_depth(up)), down, fe_depth(down), ticket, peer);
}

#endif
