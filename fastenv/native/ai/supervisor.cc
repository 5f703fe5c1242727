// The spare process. It forks a simulation for each episode, passes on its standard error, and reports its end.
#include "failure.h"
#include "launch.h"

#include <algorithm>
#include <csignal>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <utility>

namespace ns3::fastenv
{
namespace
{

constexpr int64_t NEVER = INT64_MAX;

pid_t g_python;

/// The whole process group: the simulations, whatever they started, and this process.
void
EndAll()
{
    kill(0, SIGKILL);
}

// A timer calls this. The socket would stay open in Python's forks, and PR_SET_PDEATHSIG fires when a thread ends.
void
EndIfOrphaned(int)
{
    if (getppid() != g_python)
    {
        EndAll();
    }
}

/// How long a process has been ready to run, with no core to run on. Zero if the kernel does not say.
int64_t
TimeInQueue(pid_t pid)
{
    long long waited = 0;
    if (std::FILE* file = std::fopen(("/proc/" + std::to_string(pid) + "/schedstat").c_str(), "re"))
    {
        waited = std::fscanf(file, "%*u %lld", &waited) == 1 ? waited : 0;
        std::fclose(file);
    }
    return waited;
}

struct Child
{
    pid_t pid{0};
    uint64_t ticket{0};
    int errors{-1};
    int64_t askedToStop{NEVER};
    int64_t grace{0};
    int64_t queued{0}; ///< its time in the queue, when that was last read
    std::string tail;
    std::optional<Episode> next; ///< starts once this one has gone, so that the two never share a lane or a file
};

class Supervisor
{
  public:
    explicit Supervisor(int socket)
        : m_socket(socket)
    {
        ucred python{};
        socklen_t size = sizeof python;
        Checked(getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &python, &size), "identify Python");
        g_python = python.pid;
        sigset_t blocked;
        sigemptyset(&blocked);
        sigaddset(&blocked, SIGCHLD);
        signal(SIGCHLD, SIG_DFL);
        m_endings = Checked(signalfd(-1, &blocked, SFD_NONBLOCK), "watch the simulations");
        sigaddset(&blocked, SIGPIPE);
        sigprocmask(SIG_SETMASK, &blocked, nullptr);
        signal(SIGALRM, EndIfOrphaned);
        itimerval often{{0, 200000}, {0, 200000}};
        setitimer(ITIMER_REAL, &often, nullptr);
    }

    Episode Run()
    {
        while (m_listening || std::any_of(m_children.begin(), m_children.end(), [](auto& child) { return child.pid; }))
        {
            Attend();
            for (Child& child : m_children)
            {
                if (!child.pid && child.next && Fork(child))
                {
                    return *child.next;
                }
            }
        }
        EndAll();
        _exit(0);
    }

  private:
    fe_lane& LaneOf(const Child& child) const
    {
        return *fe_lane_at(m_header, &child - m_children.data());
    }

    bool IsFinishing(const Child& child) const
    {
        return FE_LOAD(&LaneOf(child).finishing) == child.ticket;
    }

    /// Until it is killed. Many that write their files at once share the cores, so waiting for one does not count.
    int64_t TimeLeft(Child& child, int64_t now) const
    {
        int64_t allowed = IsFinishing(child) ? m_header->exit_timeout_ns : child.grace;
        if (now - child.askedToStop >= allowed && allowed == m_header->exit_timeout_ns)
        {
            int64_t before = std::exchange(child.queued, std::max(child.queued, TimeInQueue(child.pid)));
            child.askedToStop += child.queued - before;
        }
        return child.askedToStop + allowed - now;
    }

    void Attend()
    {
        std::vector<pollfd> watched{{m_listening ? m_socket : -1, POLLIN, 0}, {m_endings, POLLIN, 0}};
        int64_t now = fe_now();
        int64_t patience = FE_SLEEP_NS * 10;
        for (Child& child : m_children)
        {
            if (child.pid && child.askedToStop != NEVER)
            {
                int64_t left = TimeLeft(child, now);
                if (left <= 0)
                {
                    kill(child.pid, SIGKILL);
                }
                patience = std::min(patience, left <= 0 ? patience : left);
            }
            watched.push_back({child.errors, POLLIN, 0});
        }
        if (poll(watched.data(), watched.size(), patience / 1000000 + 1) <= 0)
        {
            return;
        }
        for (std::size_t lane = 0; lane < m_children.size(); lane++)
        {
            if (watched[2 + lane].revents)
            {
                PassOnErrors(m_children[lane]);
            }
        }
        if (watched[1].revents)
        {
            Reap();
        }
        if (watched[0].revents)
        {
            TakeRequest();
        }
    }

    void TakeRequest()
    {
        std::optional<Episode> episode = Receive(m_socket);
        if (!episode)
        {
            m_listening = false;
            return;
        }
        if (m_header)
        {
            close(episode->file);
        }
        else
        {
            m_file = episode->file;
            m_children.resize(Map(m_file, sizeof(fe_header))->lanes);
            m_header = Map(m_file, fe_control_size(m_children.size()));
        }
        episode->file = m_file;
        Child& child = m_children.at(episode->request.lane);
        if (child.pid && child.askedToStop == NEVER)
        {
            child.askedToStop = fe_now();
            child.grace = episode->request.grace_ns;
            child.queued = TimeInQueue(child.pid);
        }
        child.next = episode->request.ticket ? episode : std::nullopt;
    }

    /// True in the new process.
    bool Fork(Child& child)
    {
        int errors[2];
        Checked(pipe2(errors, O_CLOEXEC), "open a pipe");
        pid_t supervisor = getpid();
        pid_t pid = Checked(fork(), "start a simulation");
        if (pid == 0)
        {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            if (getppid() != supervisor)
            {
                _exit(1);
            }
            dup2(errors[1], STDERR_FILENO);
            for (int descriptor : {errors[0], errors[1], m_socket, m_endings})
            {
                close(descriptor);
            }
            for (const Child& other : m_children)
            {
                close(other.errors);
            }
            sigset_t none;
            sigemptyset(&none);
            signal(SIGALRM, SIG_DFL);
            sigprocmask(SIG_SETMASK, &none, nullptr);
            FE_STORE(&LaneOf(child).pid, getpid());
            FE_STORE(&LaneOf(child).started_at, fe_now());
            return true;
        }
        close(errors[1]);
        fcntl(errors[0], F_SETFL, O_NONBLOCK);
        child = {pid, child.next->request.ticket, errors[0], NEVER, 0, 0, "", std::nullopt};
        return false;
    }

    void PassOnErrors(Child& child)
    {
        static char buffer[1 << 16]; // as much as a pipe holds
        ssize_t size = read(child.errors, buffer, sizeof buffer);
        if (size > 0)
        {
            child.tail.append(buffer, size);
            child.tail.erase(0, child.tail.size() - std::min<std::size_t>(child.tail.size(), FE_TAIL));
            std::fwrite(buffer, 1, size, stderr);
        }
        else if (size == 0)
        {
            close(child.errors);
            child.errors = -1;
        }
    }

    void Reap()
    {
        signalfd_siginfo ignored;
        while (read(m_endings, &ignored, sizeof ignored) > 0)
        {
        }
        int status;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        {
            auto child = std::find_if(m_children.begin(), m_children.end(), [&](auto& each) { return each.pid == pid; });
            if (child == m_children.end())
            {
                continue;
            }
            PassOnErrors(*child);
            close(child->errors);
            if (status && IsFinishing(*child))
            {
                m_header->spoiled_status = status;
                FE_STORE(&m_header->spoiled, m_header->spoiled + 1);
            }
            fe_lane* lane = &LaneOf(*child);
            lane->wait_status = status;
            lane->tail_size = child->tail.copy(lane->tail, FE_TAIL);
            FE_STORE(&lane->pid, 0);
            FE_STORE(&lane->exited, child->ticket);
            fe_bell_ring(&m_header->agent);
            *child = {0, 0, -1, NEVER, 0, 0, "", std::move(child->next)};
        }
    }

    int m_socket;
    int m_endings;
    int m_file{-1};
    bool m_listening{true};
    fe_header* m_header{nullptr};
    std::vector<Child> m_children;
};

} // namespace

Episode
Supervise(int socket)
{
    return Supervisor(socket).Run();
}

} // namespace ns3::fastenv
