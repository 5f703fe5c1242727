// What the command line can change.
#pragma once

#include <ns3/command-line.h>
#include <ns3/data-rate.h>
#include <ns3/nstime.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <string>

namespace congestion
{

using namespace ns3;

constexpr uint32_t HEADER_BYTES = 60; // IPv4, TCP and room for its options

// Given a plain string, CommandLine would stop at the first space.
struct Path : std::string
{
    friend std::istream& operator>>(std::istream& words, Path& path)
    {
        return std::getline(words, path, '\0');
    }
};

struct Settings
{
    std::string control = "agent";
    std::string mode = "time";
    double duration = 10;
    double interval = 0.1;
    uint32_t flows = 1;
    DataRate bottleneck{"2Mbps"};
    DataRate access{"10Mbps"};
    Time delay = MilliSeconds(20);
    uint32_t mtu = 400;
    uint32_t queue = 0;
    double loss = 0;
    double cross = 0;
    double delayCost = 1;
    Path log;

    Settings(int argc, char* argv[])
    {
        CommandLine line;
        line.Usage("TCP congestion control on a dumbbell.");
        line.AddValue("control", "What sets the window: agent, aimd, newreno or cubic", control);
        line.AddValue("mode", "Decide at every interval (time), or at every ACK and loss (event)", mode);
        line.AddValue("duration", "Seconds to simulate", duration);
        line.AddValue("interval", "Seconds between decisions in time mode", interval);
        line.AddValue("flows", "TCP senders, each with a receiver of its own", flows);
        line.AddValue("bottleneck", "Rate of the shared link", bottleneck);
        line.AddValue("access", "Rate of each access link", access);
        line.AddValue("delay", "One-way delay of each access link", delay);
        line.AddValue("mtu", "Bytes in a packet", mtu);
        line.AddValue("queue", "Packets that the bottleneck holds; 0 for the bandwidth-delay product", queue);
        line.AddValue("loss", "Probability that the bottleneck corrupts a data packet", loss);
        line.AddValue("cross", "Share of the bottleneck that bursts of UDP take while they last", cross);
        line.AddValue("delayCost", "Weight of queueing delay in the reward of time mode", delayCost);
        line.AddValue("log", "A CSV file for every observation and reward", log);
        line.Parse(argc, argv);

        Require(control == "agent" || control == "aimd" || control == "newreno" || control == "cubic",
                "control", control, "agent, aimd, newreno or cubic");
        Require(mode == "time" || mode == "event", "mode", mode, "time or event");
        Require(duration >= 1e-3 && duration <= 1e6, "duration", duration, "from 0.001 to 1e6 seconds");
        Require(interval >= 1e-6 && interval <= 1e6, "interval", interval, "from 1e-6 to 1e6 seconds");
        Require(flows >= 1 && flows <= 1000, "flows", flows, "from 1 to 1000");
        Require(bottleneck >= DataRate("1kbps"), "bottleneck", bottleneck, "at least 1kbps, with its unit");
        Require(access >= DataRate("1kbps"), "access", access, "at least 1kbps, with its unit");
        Require(delay.IsStrictlyPositive() && delay <= Seconds(1), "delay", delay.As(Time::MS),
                "above 0 and at most 1s, with its unit, as in 20ms");
        Require(mtu >= 128 && mtu <= 65535, "mtu", mtu, "from 128 to 65535");
        Require(loss >= 0 && loss < 1, "loss", loss, "at least 0 and below 1");
        Require(cross >= 0 && cross <= 1, "cross", cross, "from 0 to 1");
        Require(delayCost >= 0 && delayCost <= 1e6, "delayCost", delayCost, "from 0 to 1e6");
        double pathBytes = PipeBytes() + (queue ? 1.0 * queue * mtu : PipeBytes());
        Require(pathBytes <= 1e8, "the path's capacity", pathBytes,
                "at most 1e8 bytes: lower bottleneck, delay or queue");
        if (queue == 0)
        {
            queue = std::max(4.0, std::round(PipeBytes() / mtu));
        }
    }

    bool ByEvent() const
    {
        return mode == "event";
    }

    uint32_t SegmentBytes() const
    {
        return mtu - HEADER_BYTES;
    }

    double PipeBytes() const
    {
        return bottleneck.GetBitRate() / 8.0 * 4 * delay.GetSeconds();
    }

    // Enough to overflow the queue.
    uint32_t LargestWindow() const
    {
        return std::max(65535.0, 1.5 * (PipeBytes() + 1.0 * queue * mtu));
    }

    template <typename Value>
    static void Require(bool holds, const char* name, const Value& value, const char* expected)
    {
        if (!holds)
        {
            std::cerr << name << " is " << value << ", but it must be " << expected << std::endl;
            std::exit(2);
        }
    }
};

} // namespace congestion
