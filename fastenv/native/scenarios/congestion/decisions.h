// Who answers an observation, and the record of all that was observed.
#pragma once

#include "settings.h"

#include <ns3/ai-module.h>

#include <fstream>
#include <iomanip>
#include <vector>

namespace congestion
{

// The fields are those of ns3-ai's RL-TCP example, in its order.
constexpr const char* TIME_FIELDS =
    "flow,mode,time,node,ssthresh,cwnd,segment,in_flight_sum,in_flight_mean,acked_sum,acked_mean,"
    "rtt,min_rtt,send_gap,receive_gap,throughput";
constexpr const char* EVENT_FIELDS =
    "flow,mode,time,node,ssthresh,cwnd,segment,acked,in_flight,rtt,min_rtt,call,state,event,ecn";
constexpr size_t CWND = 5;

using Observation = std::vector<uint64_t>;

struct Windows
{
    uint32_t ssThresh;
    uint32_t cWnd;
};

inline uint32_t
FieldCount(const Settings& settings)
{
    return settings.ByEvent() ? 15 : 16;
}

inline float
LargestField(const Settings& settings)
{
    return settings.duration <= 1000 ? 1e9 : 2e12;
}

class AgentEnv : public OpenGymEnv
{
  public:
    explicit AgentEnv(const Settings& settings)
        : m_settings(settings),
          m_observation(FieldCount(settings))
    {
        SetOpenGymInterface(OpenGymInterface::Get());
    }

    Windows Ask(const Observation& observation, float reward)
    {
        m_observation = observation;
        m_reward = reward;
        Notify();
        return m_answer;
    }

    void End(const std::string& summary)
    {
        m_reward = 0;
        m_info = summary;
        m_openGymInterface->Init(); // in case there was no time for a decision
        NotifySimulationEnd();
    }

    Ptr<OpenGymSpace> GetActionSpace() override
    {
        float most = m_settings.LargestWindow();
        return CreateObject<OpenGymBoxSpace>(0.0f, most, std::vector<uint32_t>{2}, TypeNameGet<uint32_t>());
    }

    Ptr<OpenGymSpace> GetObservationSpace() override
    {
        std::vector<uint32_t> shape{FieldCount(m_settings)};
        return CreateObject<OpenGymBoxSpace>(0.0f, LargestField(m_settings), shape, TypeNameGet<uint64_t>());
    }

    Ptr<OpenGymDataContainer> GetObservation() override
    {
        auto box = CreateObject<OpenGymBoxContainer<uint64_t>>(std::vector<uint32_t>{FieldCount(m_settings)});
        box->SetData(m_observation);
        return box;
    }

    bool ExecuteActions(Ptr<OpenGymDataContainer> action) override
    {
        auto box = DynamicCast<OpenGymBoxContainer<uint32_t>>(action);
        m_answer = {box->GetValue(0), box->GetValue(1)};
        return true;
    }

    bool GetGameOver() override
    {
        return false;
    }

    float GetReward() override
    {
        return m_reward;
    }

    std::string GetExtraInfo() override
    {
        return m_info;
    }

  private:
    const Settings& m_settings;
    Observation m_observation;
    float m_reward = 0;
    std::string m_info;
    Windows m_answer{};
};

class Decisions
{
  public:
    uint64_t count = 0;
    double reward = 0;
    uint32_t checksum = 0; // of every field of every observation, in order

    explicit Decisions(const Settings& settings)
        : m_largest(LargestField(settings)),
          m_increase(settings.ByEvent() ? 16 : settings.SegmentBytes())
    {
        if (!settings.log.empty())
        {
            m_log.open(settings.log);
            Settings::Require(m_log.is_open(), "log", settings.log, "a file that can be written");
            m_log << (settings.ByEvent() ? EVENT_FIELDS : TIME_FIELDS) << ",reward\n" << std::setprecision(9);
        }
        if (settings.control == "agent")
        {
            m_agent = CreateObject<AgentEnv>(settings);
        }
    }

    // Without an agent, the answer is that of the built-in policy.
    Windows Decide(Observation observation, float earned)
    {
        for (uint64_t& field : observation)
        {
            field = std::min(field, m_largest);
            checksum = checksum * 31 + field;
        }
        count++;
        reward += earned;
        if (m_log.is_open())
        {
            for (uint64_t field : observation)
            {
                m_log << field << ',';
            }
            m_log << earned << std::endl; // an agent may end the process at any step
        }
        uint32_t window = observation[CWND];
        return m_agent ? m_agent->Ask(observation, earned) : Windows{window / 2, window + m_increase};
    }

    void End(const std::string& summary)
    {
        Settings::Require(m_log.good(), "the log", "incomplete", "on a disk with room for it");
        if (m_agent)
        {
            m_agent->End(summary);
        }
        else
        {
            std::cout << summary << std::endl;
        }
    }

  private:
    uint64_t m_largest;
    uint32_t m_increase;
    std::ofstream m_log;
    Ptr<AgentEnv> m_agent;
};

} // namespace congestion
