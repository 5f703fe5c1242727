#include "link.h"

#include "failure.h"

#include <ns3/hash.h>
#include <ns3/rng-seed-manager.h>
#include <ns3/simulator.h>

#include <cstdlib>
#include <poll.h>

namespace ns3::fastenv
{
namespace
{

const Episode&
RequireEpisode()
{
    if (!g_episode)
    {
        Fail("this scenario needs an agent: start it with `fastenv ns3 run` or fastenv.ns3.Env, "
             "or set FASTENV_NS3_ATTACH to join one that waits");
    }
    return *g_episode;
}

bool
HasClosed(int socket)
{
    pollfd watched{socket, POLLIN, 0};
    return poll(&watched, 1, 0) > 0;
}

} // namespace

Link::Link(Ptr<OpenGymSpace> observations, Ptr<OpenGymSpace> actions)
    : m_episode(RequireEpisode()),
      m_header(Map(m_episode.file, sizeof(fe_header))),
      m_observation(observations, "the observation", m_observationSize, m_header->widens_integers),
      m_action(actions ? actions : Ptr<OpenGymSpace>(CreateObject<OpenGymDiscreteSpace>(1)),
               "the action",
               m_actionSize,
               false)
{
    const fe_request& request = m_episode.request;
    uint64_t form = Hash64(m_observation.Json(false) + m_action.Json(false));
    fe_header& header = *m_header;
    if (!FE_LOAD(&header.size))
    {
        LayOut(header, form);
    }
    else if (header.form != form)
    {
        Fail("this episode observes ", observations, ", and its spaces differ from the first episode's: "
             "make another environment for settings that change a space");
    }
    m_header = Map(m_episode.file, header.size);
    m_lane = fe_lane_at(m_header, request.lane);
    m_lane->run = RngSeedManager::GetRun();
    fe_open_rings(reinterpret_cast<char*>(m_header), request.lane, request.ticket, &m_header->agent, &m_reports, &m_answers);
}

void
Link::LayOut(fe_header& header, uint64_t form) const
{
    std::string json = '[' + m_observation.Json(true) + ", " + m_action.Json(true) + ']';
    header.form = form;
    header.observation_size = m_observationSize;
    header.action_size = m_actionSize;
    header.json_offset = fe_control_size(header.lanes);
    header.json_size = json.size();
    header.batch_offset = fe_round_up(header.json_offset + json.size(), 4096);
    header.rings_offset = fe_round_up(header.batch_offset + header.lanes * m_observationSize, 4096);
    uint64_t size = fe_rings_offset(&header, header.lanes);
    Checked(ftruncate(m_episode.file, size), "size the shared memory");
    Checked(pwrite(m_episode.file, json.data(), json.size(), header.json_offset), "describe the spaces");
    FE_STORE(&header.size, size);
    fe_bell_ring(&header.agent);
}

template <typename Ready>
void
Link::Await(Ready ready)
{
    auto abandoned = [&] { return FE_LOAD(&m_lane->wanted) != m_episode.request.ticket; };
    auto over = [&] { return ready() || abandoned(); };
    auto ask = [](void* context) { return (*static_cast<decltype(over)*>(context))(); };
    if (!fe_await_briefly(&m_lane->simulation, m_header->roomy ? &m_header->agent : nullptr, ask, &over))
    {
        while (!fe_await_asleep(&m_lane->simulation, ask, &over))
        {
            if (m_episode.lifeline >= 0 && HasClosed(m_episode.lifeline))
            {
                Fail("the agent has gone");
            }
        }
    }
    if (abandoned())
    {
        Stop();
    }
}

fe_report*
Link::Claim()
{
    if (!fe_ring_claim(&m_reports) || FE_LOAD(&m_lane->wanted) != m_episode.request.ticket)
    {
        Await([&] { return fe_ring_claim(&m_reports) != nullptr; });
    }
    return static_cast<fe_report*>(fe_ring_claim(&m_reports));
}

void
Link::Send(uint32_t kind, const Ptr<OpenGymDataContainer>& observation, float reward, const std::string& text)
{
    std::size_t sent = 0;
    for (; text.size() - sent > FE_TEXT; sent += FE_TEXT)
    {
        fe_report* report = Claim();
        report->kind = FE_MORE_TEXT;
        report->text_size = text.copy(report->text, FE_TEXT, sent);
        fe_ring_publish(&m_reports);
    }
    fe_report* report = Claim();
    m_ended = kind == FE_GAME_OVER || kind == FE_SIMULATION_END;
    if (kind == FE_STREAMED)
    {
        m_observation.Write(observation, reinterpret_cast<char*>(report + 1), 1, 0, nullptr);
    }
    else if (observation || !m_ended || !m_observed)
    {
        char* batch = reinterpret_cast<char*>(m_header) + m_header->batch_offset;
        m_observation.Write(observation, batch, m_header->lanes, m_episode.request.lane, &m_lane->written);
        m_observed = true;
    }
    if (m_ended)
    {
        FE_STORE(&m_lane->finishing, m_episode.request.ticket);
    }
    report->kind = kind;
    report->reward = reward;
    report->text_size = text.copy(report->text, FE_TEXT, sent);
    fe_ring_publish(&m_reports);
}

Ptr<OpenGymDataContainer>
Link::AwaitAction()
{
    Await([&] { return fe_ring_peek(&m_answers) != nullptr; });
    auto record = static_cast<const char*>(fe_ring_peek(&m_answers)) + sizeof(fe_answer);
    // Making an ns-3 object takes longer than the exchange, so those that the scenario has let go of are used again.
    while (!m_lastAction || !m_action.Fill(*m_lastAction, record))
    {
        m_lastAction = m_action.NewContainer();
    }
    fe_ring_release(&m_answers);
    return m_lastAction;
}

void
Link::Stop()
{
    m_stopping = true;
    FE_STORE(&m_lane->finishing, m_episode.request.ticket);
    Simulator::Stop();
    Simulator::Destroy();
    // The variables of `main` still hold the trace files, so nothing else would flush them.
    FatalImpl::FlushStreams();
    std::exit(0);
}

} // namespace ns3::fastenv
