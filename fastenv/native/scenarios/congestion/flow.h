// The congestion control of one sender. It measures alike whoever sets the window.
#pragma once

#include "decisions.h"

#include <ns3/node.h>
#include <ns3/simulator.h>
#include <ns3/tcp-congestion-ops.h>
#include <ns3/tcp-cubic.h>
#include <ns3/tcp-socket-base.h>

#include <utility>

namespace congestion
{

struct Mean
{
    uint64_t sum = 0;
    uint64_t count = 0;

    void Add(uint64_t value)
    {
        sum += value;
        count++;
    }

    uint64_t Get() const
    {
        return count ? sum / count : 0;
    }
};

class Flow : public TcpCongestionOps
{
  public:
    Mean rtt; // microseconds, over the whole simulation

    Flow(const Settings& settings, Decisions& decisions, uint32_t index, Ptr<TcpSocketBase> socket)
        : m_settings(settings),
          m_decisions(decisions),
          m_byEvent(settings.ByEvent()),
          m_index(index),
          m_node(socket->GetNode()->GetId())
    {
        if (settings.control == "newreno")
        {
            m_standard = CreateObject<TcpNewReno>();
        }
        else if (settings.control == "cubic")
        {
            m_standard = CreateObject<TcpCubic>();
        }
        if (!m_byEvent)
        {
            socket->TraceConnectWithoutContext("Tx", MakeCallback(&Flow::Sent, this));
            socket->TraceConnectWithoutContext("Rx", MakeCallback(&Flow::Received, this));
            Simulator::Schedule(Seconds(settings.interval), &Flow::EndInterval, this);
        }
    }

    std::string GetName() const override
    {
        return "Flow";
    }

    Ptr<TcpCongestionOps> Fork() override
    {
        NS_FATAL_ERROR("only a listening socket forks, and a sender never listens");
    }

    void Init(Ptr<TcpSocketState> tcb) override
    {
        m_tcb = tcb;
        m_windows = {tcb->m_initialCWnd * tcb->m_segmentSize / 2, tcb->m_initialCWnd * tcb->m_segmentSize};
        if (m_standard)
        {
            m_standard->Init(tcb);
        }
    }

    void IncreaseWindow(Ptr<TcpSocketState> tcb, uint32_t segmentsAcked) override
    {
        if (m_byEvent)
        {
            DecideOnEvent(ACK, segmentsAcked, tcb->m_bytesInFlight, 1);
        }
        if (m_standard)
        {
            m_standard->IncreaseWindow(tcb, segmentsAcked);
        }
        else
        {
            tcb->m_cWnd = std::max(m_windows.cWnd, tcb->m_segmentSize);
        }
    }

    uint32_t GetSsThresh(Ptr<const TcpSocketState> tcb, uint32_t bytesInFlight) override
    {
        if (m_byEvent)
        {
            DecideOnEvent(LOSS, 0, bytesInFlight, -10);
        }
        if (m_standard)
        {
            return m_standard->GetSsThresh(tcb, bytesInFlight);
        }
        m_windows.cWnd = std::max(m_windows.ssThresh, 2 * tcb->m_segmentSize); // until the next decision
        return m_windows.cWnd;
    }

    void PktsAcked(Ptr<TcpSocketState> tcb, uint32_t segmentsAcked, const Time& sample) override
    {
        if (sample.IsStrictlyPositive())
        {
            m_lastRtt = sample.GetMicroSeconds();
            rtt.Add(m_lastRtt);
            m_interval.rtt.Add(m_lastRtt);
        }
        m_interval.acked.Add(segmentsAcked);
        m_interval.inFlight.Add(tcb->m_bytesInFlight);
        if (m_standard)
        {
            m_standard->PktsAcked(tcb, segmentsAcked, sample);
        }
    }

    void CongestionStateSet(Ptr<TcpSocketState> tcb, const TcpSocketState::TcpCongState_t state) override
    {
        if (m_standard)
        {
            m_standard->CongestionStateSet(tcb, state);
        }
    }

    void CwndEvent(Ptr<TcpSocketState> tcb, const TcpSocketState::TcpCAEvent_t event) override
    {
        m_lastEvent = event;
        if (m_standard)
        {
            m_standard->CwndEvent(tcb, event);
        }
    }

  private:
    enum Call : uint64_t
    {
        LOSS,
        ACK
    };

    struct Interval
    {
        Mean inFlight, acked, rtt, sendGap, receiveGap;
    };

    void DecideOnEvent(Call call, uint64_t acked, uint64_t inFlight, float reward)
    {
        uint64_t state = m_tcb->m_congState.Get();
        uint64_t ecn = m_tcb->m_ecnState.Get();
        Decide({acked, inFlight, m_lastRtt, MinRtt(), call, state, m_lastEvent, ecn}, reward);
    }

    void EndInterval()
    {
        Simulator::Schedule(Seconds(m_settings.interval), &Flow::EndInterval, this);
        Interval past = std::exchange(m_interval, {});
        uint64_t throughput = std::llround(past.acked.sum * m_tcb->m_segmentSize / m_settings.interval);
        double share = 8.0 * throughput / m_settings.bottleneck.GetBitRate();
        double queueing = past.rtt.count && MinRtt() ? 1.0 * past.rtt.Get() / MinRtt() - 1 : 0;
        Decide({past.inFlight.sum, past.inFlight.Get(), past.acked.sum, past.acked.Get(), past.rtt.Get(), MinRtt(),
                past.sendGap.Get(), past.receiveGap.Get(), throughput},
               share - m_settings.delayCost * queueing);
    }

    void Decide(std::initializer_list<uint64_t> measured, float reward)
    {
        uint64_t now = Simulator::Now().GetMicroSeconds();
        // ns-3 leaves both at 0 until the connection is open.
        uint64_t ssThresh = m_tcb->m_cWnd.Get() ? m_tcb->m_ssThresh.Get() : m_tcb->m_initialSsThresh;
        uint64_t cWnd = m_tcb->m_cWnd.Get() ? m_tcb->m_cWnd.Get() : m_tcb->m_initialCWnd * m_tcb->m_segmentSize;
        Observation observation{m_index, !m_byEvent, now, m_node, ssThresh, cWnd, m_tcb->m_segmentSize};
        observation.insert(observation.end(), measured);
        m_windows = m_decisions.Decide(std::move(observation), reward);
    }

    uint64_t MinRtt() const
    {
        return m_tcb->m_minRtt == Time::Max() ? 0 : m_tcb->m_minRtt.GetMicroSeconds();
    }

    void Sent(Ptr<const Packet>, const TcpHeader&, Ptr<const TcpSocketBase>)
    {
        NoteGap(m_interval.sendGap, m_lastSent);
    }

    void Received(Ptr<const Packet>, const TcpHeader&, Ptr<const TcpSocketBase>)
    {
        NoteGap(m_interval.receiveGap, m_lastReceived);
    }

    static void NoteGap(Mean& gaps, int64_t& last)
    {
        int64_t now = Simulator::Now().GetMicroSeconds();
        if (last >= 0)
        {
            gaps.Add(now - last);
        }
        last = now;
    }

    const Settings& m_settings;
    Decisions& m_decisions;
    bool m_byEvent;
    uint64_t m_index;
    uint64_t m_node;
    Ptr<TcpCongestionOps> m_standard; // NewReno or CUBIC, which then overrules the decisions
    Ptr<TcpSocketState> m_tcb;
    Windows m_windows{};
    Interval m_interval;
    uint64_t m_lastRtt = 0;
    uint64_t m_lastEvent = 0;
    int64_t m_lastSent = -1;
    int64_t m_lastReceived = -1;
};

} // namespace congestion
