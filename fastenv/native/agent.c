#include "layout.h"

#include "agent.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MOST_BUFFERED ((size_t)1 << 31)
#define HAND_OVER_AT ((size_t)1 << 20)

typedef struct {
    fe_ring reports, answers;
} rings;

static fe_header *header_of(const fe_agent *agent) { return agent->control; }

static rings *rings_of(const fe_agent *agent, int lane) { return agent->courses[lane].rings; }

static bool in_flight(const fe_agent *agent, int lane)
{
    return agent->phases[lane] == FE_STARTING || agent->phases[lane] == FE_RUNNING;
}

void *fe_map(int file, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void fe_unmap(void *memory, size_t size) { munmap(memory, size); }

bool fe_open(fe_agent *agent)
{
    for (int lane = 0; lane < agent->count; lane++)
        if (!(agent->courses[lane].rings = calloc(1, sizeof(rings))))
            return false;
    return true;
}

void fe_free(fe_agent *agent)
{
    for (int lane = 0; lane < agent->count; lane++) {
        free(agent->courses[lane].rings);
        free(agent->courses[lane].text.data);
        free(agent->courses[lane].stream.data);
    }
}

static void set_phase(fe_agent *agent, int lane, int phase)
{
    agent->phases[lane] = phase;
    agent->attention |= phase >= FE_HELD;
    if (phase == FE_ARRIVED)
        agent->queue[agent->queued++] = lane;
}

static bool has_exited(const fe_agent *agent, int lane)
{
    return FE_LOAD(&fe_lane_at(header_of(agent), lane)->exited) == agent->courses[lane].ticket;
}

static void time_out(fe_agent *agent)
{
    int64_t now = fe_now();
    for (int lane = 0; lane < agent->count; lane++) {
        const fe_course *course = &agent->courses[lane];
        int64_t since = course->since;
        if (agent->phases[lane] == FE_STARTING) {
            /* The last episode's process may still be writing its files. */
            int64_t started = FE_LOAD(&fe_lane_at(header_of(agent), lane)->started_at);
            since = started > since ? started : since + header_of(agent)->exit_timeout_ns;
        }
        if (in_flight(agent, lane) && now - since > agent->timeout_ns)
            set_phase(agent, lane, FE_STUCK);
    }
}

static bool spaces_settled(void *agent) { return has_exited(agent, 0) || FE_LOAD(&header_of(agent)->size); }

/* The size of the file, or zero if lane 0 has not told its spaces yet. */
uint64_t fe_await_spaces(fe_agent *agent)
{
    bool settled = fe_await_asleep(&header_of(agent)->agent, spaces_settled, agent);
    uint64_t size = FE_LOAD(&header_of(agent)->size);
    if (!size && settled)
        set_phase(agent, 0, FE_DIED_EARLY);
    else if (!size && agent->timeout_ns)
        time_out(agent);
    return size;
}

static void open_rings(fe_agent *agent, int lane)
{
    rings *both = rings_of(agent, lane);
    fe_bell *bell = &fe_lane_at(header_of(agent), lane)->simulation;
    fe_open_rings(agent->file, lane, agent->courses[lane].ticket, bell, &both->reports, &both->answers);
}

/* Call once `file` is set. */
void fe_connect(fe_agent *agent) { open_rings(agent, 0); }

static void want(fe_agent *agent, int lane, uint64_t ticket, int phase)
{
    int kept = 0;
    for (int place = 0; agent->phases[lane] == FE_ARRIVED && place < agent->queued; place++)
        if (agent->queue[place] != lane)
            agent->queue[kept++] = agent->queue[place];
    if (agent->phases[lane] == FE_ARRIVED)
        agent->queued = kept;
    agent->phases[lane] = phase;
    fe_lane *shared = fe_lane_at(header_of(agent), lane);
    FE_STORE(&shared->wanted, ticket);
    fe_bell_ring(&shared->simulation);
}

static void set_off(fe_agent *agent, int lane)
{
    fe_course *course = &agent->courses[lane];
    course->text.size = course->stream.size = course->streamed_text = 0;
    course->since = agent->timeout_ns ? fe_now() : 0;
    agent->dozing = false;
}

/* Give the lane's episode up for a new one, and return its ticket. */
uint64_t fe_begin(fe_agent *agent, int lane)
{
    fe_course *course = &agent->courses[lane];
    /* Past any slot that the last process can still fill. It gets fewer answers than it sends reports. */
    uint64_t position = rings_of(agent, lane)->reports.position;
    course->ticket = (position > course->ticket ? position : course->ticket) + 2 * FE_MOST_DEPTH;
    agent->copy = NULL;
    course->age = 0;
    course->first = true;
    course->over = false;
    set_off(agent, lane);
    if (agent->file)
        open_rings(agent, lane);
    want(agent, lane, course->ticket, FE_STARTING);
    return course->ticket;
}

void fe_abandon(fe_agent *agent, int lane, int phase) { want(agent, lane, 0, phase); }

/* For processes that nobody else will report. What they sent before their end is still received. */
void fe_presume_dead(fe_agent *agent)
{
    for (int lane = 0; lane < agent->count; lane++) {
        fe_lane *shared = fe_lane_at(header_of(agent), lane);
        if (!has_exited(agent, lane)) {
            shared->wait_status = FE_UNKNOWN_STATUS;
            shared->tail_size = 0;
            shared->pid = 0;
            FE_STORE(&shared->exited, agent->courses[lane].ticket);
        }
    }
}

void fe_forget_stream(fe_agent *agent, int lane)
{
    fe_course *course = &agent->courses[lane];
    course->text.size -= course->streamed_text;
    if (course->text.size)
        memmove(course->text.data, course->text.data + course->streamed_text, course->text.size);
    course->stream.size = course->streamed_text = 0;
}

static bool append(fe_buffer *buffer, const void *data, size_t size)
{
    if (buffer->size + size > buffer->capacity) {
        size_t capacity = 2 * (buffer->size + size);
        char *larger = buffer->size + size > MOST_BUFFERED ? NULL : realloc(buffer->data, capacity);
        if (!larger)
            return false;
        buffer->data = larger;
        buffer->capacity = capacity;
    }
    if (size)
        memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    return true;
}

static bool keep_streamed(fe_agent *agent, fe_course *course, const fe_report *report)
{
    fe_mark mark = {course->text.size, report->reward};
    course->streamed_text = course->text.size;
    agent->attention |= agent->hands_over_streams && course->stream.size + course->text.size >= HAND_OVER_AT;
    return append(&course->stream, report + 1, header_of(agent)->observation_size) &&
           append(&course->stream, &mark, sizeof mark);
}

static void arrive(fe_agent *agent, int lane, uint32_t kind, float reward)
{
    fe_course *course = &agent->courses[lane];
    if (course->first) {
        /* A reset cannot say that its episode is over, so the first step does. */
        course->first = false;
        course->over = kind != FE_ASKS;
        course->over_kind = kind;
        course->over_reward = reward;
        set_phase(agent, lane, FE_ARRIVED);
        return;
    }
    bool cut = kind == FE_SIMULATION_END && agent->truncates_at_end;
    bool terminated = kind != FE_ASKS && !cut;
    bool truncated = (++course->age == agent->step_limit) || cut;
    agent->rewards[lane] = reward;
    agent->terminated[lane] = terminated;
    agent->truncated[lane] = truncated;
    set_phase(agent, lane, agent->holds_endings && (terminated || truncated) ? FE_HELD : FE_ARRIVED);
}

/* Take what one lane has sent, up to a ringful. True if anything happened. */
static bool poll_lane(fe_agent *agent, int lane)
{
    fe_course *course = &agent->courses[lane];
    fe_ring *reports = &rings_of(agent, lane)->reports;
    bool exited = has_exited(agent, lane); /* read first: all that it sent is then in the ring */
    bool unanswered = false;
    uint64_t taken = 0;
    for (const fe_report *report; taken < reports->depth && in_flight(agent, lane) && (report = fe_ring_peek(reports)); taken++) {
        uint32_t kind = report->kind;
        float reward = report->reward;
        size_t text_size = report->text_size < FE_TEXT ? report->text_size : FE_TEXT;
        bool kept = append(&course->text, report->text, text_size) && (kind != FE_STREAMED || keep_streamed(agent, course, report));
        fe_ring_release(reports);
        if (!kept)
            set_phase(agent, lane, FE_FLOODED);
        else if (kind == FE_MORE_TEXT || kind == FE_STREAMED)
            unanswered = true;
        else
            arrive(agent, lane, kind, reward);
    }
    if (unanswered) {
        course->since = fe_now();
        fe_bell_ring(reports->peer);
    }
    if (exited && !taken) {
        if (course->first)
            set_phase(agent, lane, FE_DIED_EARLY);
        else if (fe_lane_at(header_of(agent), lane)->wait_status)
            set_phase(agent, lane, FE_DIED);
        else
            arrive(agent, lane, FE_SIMULATION_END, 0);
    }
    return exited || taken;
}

static bool copy_up_to(fe_agent *agent, uint64_t end)
{
    const fe_header *header = header_of(agent);
    if (end <= agent->copied || end > header->observation_size)
        return false;
    memcpy(agent->copy + agent->copied, agent->file + header->batch_offset + agent->copied, end - agent->copied);
    agent->copied = end;
    return true;
}

static bool poll_lanes(void *context)
{
    fe_agent *agent = context;
    bool moved = agent->copy && copy_up_to(agent, FE_LOAD(&fe_lane_at(header_of(agent), 0)->written));
    for (int lane = 0; lane < agent->count; lane++)
        moved |= in_flight(agent, lane) && poll_lane(agent, lane);
    return moved;
}

/* Send the first `count` actions, or none. FE_RESTARTS means that some of their lanes had ended, and wait for Python. */
int fe_send(fe_agent *agent, int count)
{
    int checked = 0, status = 0;
    for (; checked < count; checked++) {
        int64_t lane = agent->ids[checked];
        if (lane < 0 || lane >= agent->count || agent->courses[lane].chosen)
            break;
        if (agent->phases[lane] != FE_IDLE && !(agent->phases[lane] == FE_ENDED && agent->restarts_on_send))
            break;
        agent->courses[lane].chosen = true;
    }
    for (int place = 0; place < checked; place++)
        agent->courses[agent->ids[place]].chosen = false;
    if (checked < count) {
        agent->refused = checked;
        return FE_REFUSED;
    }
    size_t size = header_of(agent)->action_size;
    for (int place = 0; place < count; place++) {
        int lane = agent->ids[place];
        fe_course *course = &agent->courses[lane];
        if (agent->phases[lane] == FE_ENDED) {
            status = FE_RESTARTS;
        } else if (course->over) {
            arrive(agent, lane, course->over_kind, course->over_reward);
        } else {
            /* An idle lane has taken every earlier answer, so there is room. */
            fe_ring *answers = &rings_of(agent, lane)->answers;
            memcpy((fe_answer *)fe_ring_slot(answers) + 1, agent->actions + place * size, size);
            fe_ring_publish(answers);
            agent->phases[lane] = FE_RUNNING;
            set_off(agent, lane);
        }
    }
    return status;
}

static int deliver(fe_agent *agent, int most)
{
    int count = agent->queued < most ? agent->queued : most;
    agent->eventful = agent->streamed = false;
    for (int place = 0; place < count; place++) {
        int lane = agent->ids[place] = agent->queue[place];
        const fe_course *course = &agent->courses[lane];
        bool ended = course->age && (agent->terminated[lane] || agent->truncated[lane]);
        agent->phases[lane] = ended ? FE_ENDED : FE_IDLE;
        agent->eventful |= ended || course->text.size || course->stream.size;
        agent->streamed |= course->stream.size > 0;
    }
    agent->queued -= count;
    memmove(agent->queue, agent->queue + count, agent->queued * sizeof *agent->queue);
    return count;
}

/* Wait for `least` results, and put up to `most` lanes in `ids`. Returns soon in any case, so that Ctrl-C acts. */
int fe_receive(fe_agent *agent, int least, int most)
{
    fe_header *header = header_of(agent);
    const fe_bell *peer = header->roomy ? &fe_lane_at(header, 0)->simulation : NULL;
    poll_lanes(agent);
    for (int64_t round = 0, deadline = 0;; round++) {
        if (agent->timeout_ns)
            time_out(agent);
        if (agent->attention)
            return FE_ATTENTION;
        if (agent->queued >= least)
            return deliver(agent, most);
        if (round) {
            int64_t now = fe_now();
            deadline = deadline ? deadline : now + FE_SLEEP_NS;
            if (agent->dozing || now > deadline)
                return FE_WAITING;
        }
        bool moved = !agent->dozing && fe_await_briefly(&header->agent, peer, poll_lanes, agent);
        agent->dozing = !moved && !fe_await_asleep(&header->agent, poll_lanes, agent);
    }
}

/* A step of every lane, in one call. Zero if it was not eventful, and else as the send or the receive. */
int fe_step(fe_agent *agent)
{
    for (int lane = 0; lane < agent->count; lane++)
        agent->ids[lane] = lane;
    int status = fe_send(agent, agent->count);
    if (!status)
        status = fe_receive(agent, agent->count, agent->count);
    return status > 0 && !agent->eventful ? 0 : status;
}

/* The same for the only lane, copying its observation to `copy`, which must last until `fe_finish_copy` or the next episode. */
int fe_step_copying(fe_agent *agent, char *copy)
{
    agent->copy = NULL;
    if (agent->phases[0] == FE_IDLE) {
        FE_STORE(&fe_lane_at(header_of(agent), 0)->written, 0);
        agent->copy = copy;
        agent->copied = 0;
    }
    return fe_step(agent);
}

/* False if no copy was begun. */
bool fe_finish_copy(fe_agent *agent)
{
    bool begun = agent->copy;
    if (begun)
        copy_up_to(agent, header_of(agent)->observation_size);
    agent->copy = NULL;
    return begun;
}
