#include "launch.h"

#include "failure.h"

#include <ns3/global-value.h>
#include <ns3/rng-stream.h>
#include <ns3/uinteger.h>

#include <cstdlib>
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace ns3::fastenv
{

const Episode* g_episode = nullptr;

std::optional<Episode>
Receive(int socket)
{
    static char buffer[sizeof(fe_request) + FE_MOST_REQUEST];
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    iovec content{buffer, sizeof buffer};
    msghdr message{nullptr, 0, &content, 1, control, sizeof control, 0};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (size < ssize_t(sizeof(fe_request)))
    {
        return std::nullopt;
    }
    if (!CMSG_FIRSTHDR(&message))
    {
        Fail("too many files are open: run fewer simulations, or raise `ulimit -n`");
    }
    Episode episode;
    std::memcpy(&episode.request, buffer, sizeof(fe_request));
    std::memcpy(&episode.file, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(int));
    for (char* argument = buffer + sizeof(fe_request); argument < buffer + size; argument += std::strlen(argument) + 1)
    {
        episode.arguments.emplace_back(argument);
    }
    return episode;
}

fe_header*
Map(int file, uint64_t size)
{
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return static_cast<fe_header*>(Checked(memory, "map the shared memory"));
}

namespace
{

void
Greet(int socket)
{
    Checked(send(socket, FE_GREETING, std::strlen(FE_GREETING), MSG_NOSIGNAL), "reach Python");
}

Episode
Attach(const std::string& name)
{
    // A leading zero byte makes the address abstract, so it leaves no file behind.
    std::string path = std::string(1, '\0') + "fastenv-ns3-" + name;
    sockaddr_un address{AF_UNIX, {}};
    socklen_t size = offsetof(sockaddr_un, sun_path) + path.copy(address.sun_path, sizeof address.sun_path);
    int connection = Checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), "open a socket");
    ucred peer{};
    socklen_t peerSize = sizeof peer;
    if (connect(connection, reinterpret_cast<sockaddr*>(&address), size) ||
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &peerSize) || peer.uid != geteuid())
    {
        Fail("no agent of yours waits as \"", name, "\": first run fastenv.ns3.Env(attach=\"", name, "\") in Python");
    }
    Greet(connection);
    std::optional<Episode> episode = Receive(connection);
    if (!episode)
    {
        Fail("the agent ended the connection");
    }
    episode->lifeline = connection;
    return *episode;
}

/// The variable, which this program's own children must not see.
std::string
TakeVariable(const char* name)
{
    std::string value = std::getenv(name) ? std::getenv(name) : "";
    unsetenv(name);
    return value;
}

/// Wait for an episode, if there is an agent, and add its settings to the arguments.
void
Park(int& argc, char**& argv)
{
    std::string socket = TakeVariable("FASTENV_NS3_SOCKET");
    std::string name = TakeVariable("FASTENV_NS3_ATTACH");
    Episode episode;
    if (!socket.empty())
    {
        Greet(std::stoi(socket));
        // The first generator fills a table of constants, which takes longer than all the rest of a reset.
        RngStream(1, 1, 1).RandU01();
        episode = Supervise(std::stoi(socket));
    }
    else if (!name.empty())
    {
        episode = Attach(name);
    }
    else
    {
        return;
    }
    // Before there is an episode, since a run number then counts as the scenario's own.
    GlobalValue::Bind("RngRun", UintegerValue(episode.request.run));
    g_episode = new Episode(std::move(episode));
    unsigned seed = g_episode->request.run ^ g_episode->request.run >> 32;
    std::srand(seed ? seed : 0x9e3779b9); // the C library takes 0 for 1
    static auto arguments = new std::vector<char*>(argv, argv + argc);
    for (const std::string& argument : g_episode->arguments)
    {
        arguments->push_back(const_cast<char*>(argument.c_str()));
    }
    argc = arguments->size();
    arguments->push_back(nullptr);
    argv = arguments->data();
}

} // namespace
} // namespace ns3::fastenv

// The C library's entry point, wrapped. By now ns-3's libraries are loaded, which is most of a start's cost,
// and nothing of the scenario has run, not even the constructors of its global variables.
extern "C" __attribute__((visibility("default"))) int
__libc_start_main(void* main, int argc, char** argv, void* init, void* fini, void* loaderFini, void* stackEnd)
{
    auto start = reinterpret_cast<decltype(&__libc_start_main)>(dlsym(RTLD_NEXT, "__libc_start_main"));
    ns3::fastenv::Park(argc, argv);
    return start(main, argc, argv, init, fini, loaderFini, stackEnd);
}
