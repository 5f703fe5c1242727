#ifndef FASTENV_LINK_H
#define FASTENV_LINK_H

#include "field.h"
#include "launch.h"

namespace ns3::fastenv
{

/// A simulation's end of the shared memory. Any wait ends the program if the agent gives the episode up.
class Link
{
  public:
    Link(Ptr<OpenGymSpace> observations, Ptr<OpenGymSpace> actions);

    /// `kind` is one of layout.h's. An ending may have no observation, and then the last one stands.
    void Send(uint32_t kind, const Ptr<OpenGymDataContainer>& observation, float reward, const std::string& text);
    Ptr<OpenGymDataContainer> AwaitAction();
    /// As ns3-ai does, destroy the simulator and exit.
    [[noreturn]] void Stop();

    bool HasEnded() const
    {
        return m_ended;
    }

    bool IsStopping() const
    {
        return m_stopping;
    }

  private:
    void LayOut(fe_header& header, uint64_t form) const;
    fe_report* Claim();

    template <typename Ready>
    void Await(Ready ready);

    const Episode& m_episode;
    fe_header* m_header;
    uint64_t m_observationSize{0};
    uint64_t m_actionSize{0};
    Field m_observation;
    Field m_action;
    Ptr<OpenGymDataContainer> m_lastAction;
    fe_lane* m_lane;
    fe_ring m_reports;
    fe_ring m_answers;
    bool m_observed{false};
    bool m_ended{false};
    bool m_stopping{false};
};

} // namespace ns3::fastenv

#endif
