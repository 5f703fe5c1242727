/* Python's end of the shared memory. cffi reads this file, so it holds only what cffi can parse. */

/* A lane's phase. From FE_HELD on, Python must act before the lane goes on. */
enum {
    FE_UNSTARTED,
    FE_STARTING, /* until its first observation */
    FE_RUNNING,
    FE_ARRIVED, /* its result waits to be received */
    FE_IDLE,    /* it waits for an action */
    FE_ENDED,
    FE_FAILED,
    FE_HELD, /* it ended, and restarts before its result is received */
    FE_DIED,
    FE_DIED_EARLY,
    FE_STUCK,
    FE_FLOODED
};

/* What a send or a wait returns, if not a count. */
enum { FE_WAITING = -1, FE_ATTENTION = -2, FE_REFUSED = -3, FE_RESTARTS = -4 };

/* The wait status of a process whose end nobody saw. */
enum { FE_UNKNOWN_STATUS = -1 };

typedef struct {
    char *data;
    size_t size, capacity;
} fe_buffer;

/* Follows each streamed observation in `stream`. */
typedef struct {
    uint64_t text_end;
    double reward;
} fe_mark;

typedef struct {
    fe_buffer text, stream;
    size_t streamed_text; /* how much of the text is the stream's */
    uint64_t ticket;
    int64_t age, since;
    bool first, over, chosen;
    uint32_t over_kind;
    float over_reward;
    void *rings;
} fe_course;

typedef struct {
    void *control; /* maps the header and the lanes */
    char *file;    /* maps it all, once the spaces are known */
    int count;
    int64_t step_limit, timeout_ns;
    bool truncates_at_end, holds_endings, restarts_on_send, hands_over_streams;

    /* One element for each lane, in Python's arrays. */
    fe_course *courses;
    uint8_t *phases;
    float *rewards;
    bool *terminated, *truncated;
    int64_t *queue; /* the lanes that have arrived, in order */
    int64_t *ids;   /* the lanes to send to, or that were received */
    char *actions;  /* a record for each of `ids` */

    /* Where the only lane's observation is copied as it is written, or NULL. */
    char *copy;
    uint64_t copied;

    int queued;
    int refused;   /* the place in `ids` that a send could not take */
    bool eventful; /* a lane that was received has text, a stream or an ending */
    bool streamed; /* one of them has a stream */
    bool attention, dozing;
} fe_agent;

void *fe_map(int file, size_t size);
void fe_unmap(void *memory, size_t size);
bool fe_open(fe_agent *agent);
void fe_free(fe_agent *agent);
uint64_t fe_await_spaces(fe_agent *agent);
void fe_connect(fe_agent *agent);

uint64_t fe_begin(fe_agent *agent, int lane);
void fe_abandon(fe_agent *agent, int lane, int phase);
void fe_presume_dead(fe_agent *agent);
void fe_forget_stream(fe_agent *agent, int lane);
int fe_send(fe_agent *agent, int count);
int fe_receive(fe_agent *agent, int least, int most);
int fe_step(fe_agent *agent);
int fe_step_copying(fe_agent *agent, char *copy);
bool fe_finish_copy(fe_agent *agent);
