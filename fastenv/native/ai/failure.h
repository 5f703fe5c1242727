#ifndef FASTENV_FAILURE_H
#define FASTENV_FAILURE_H

#include <ns3/fatal-impl.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <sstream>
#include <sysexits.h>
#include <unistd.h>

namespace ns3::fastenv
{

/// End the program. Python raises the message, as the end of standard error.
template <typename... Parts>
[[noreturn]] __attribute__((cold)) void
Fail(const Parts&... parts)
{
    std::ostringstream message;
    (message << ... << parts);
    FatalImpl::FlushStreams();
    // That does nothing at all unless a trace file is open.
    std::cout.flush();
    std::fflush(nullptr);
    std::fprintf(stderr, "fastenv: %s\n", message.str().c_str());
    _exit(EX_SOFTWARE);
}

/// The result of a system call that must not fail.
template <typename Result>
Result
Checked(Result result, const char* purpose)
{
    if (result == Result(-1))
    {
        Fail("cannot ", purpose, ": ", std::strerror(errno));
    }
    return result;
}

} // namespace ns3::fastenv

#endif
