// How a process comes to run an episode.
#ifndef FASTENV_LAUNCH_H
#define FASTENV_LAUNCH_H

#include "../layout.h"

#include <optional>
#include <string>
#include <vector>

namespace ns3::fastenv
{

struct Episode
{
    fe_request request;
    std::vector<std::string> arguments;
    int file;
    int lifeline{-1}; ///< in a program started by hand, a socket that closes when Python ends
};

/// Null unless Python started this program, or the user attached it.
extern const Episode* g_episode;

/// Empty once Python has no more to ask.
std::optional<Episode> Receive(int socket);

fe_header* Map(int file, uint64_t size);

/// Fork a process for each request, and watch over them. Returns only in those processes.
Episode Supervise(int socket);

} // namespace ns3::fastenv

#endif
