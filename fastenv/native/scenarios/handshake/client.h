// The agent's end of the connection: a bare network device, with no TCP stack behind it.
//
// Its states and actions are those of fastenv/Tcp-v0. The agent's moves follow that machine's table. The server's
// moves follow from the segments that have arrived. The client makes up for loss, and for nothing else: it repeats
// the agent's SYN or FIN until that is acknowledged, and the agent's answer to a SYN or FIN that comes again.
#pragma once

#include <ns3/ipv4-header.h>
#include <ns3/net-device.h>
#include <ns3/simulator.h>
#include <ns3/tcp-header.h>
#include <ns3/tcp-l4-protocol.h>

#include <optional>
#include <utility>

namespace handshake
{

using namespace ns3;

constexpr const char* CLIENT_ADDRESS = "10.0.0.2";
constexpr const char* SERVER_ADDRESS = "10.0.0.1";
constexpr uint16_t CLIENT_PORT = 49152;
constexpr uint16_t SERVER_PORT = 80;
constexpr uint16_t IPV4 = 0x0800;

class Client
{
  public:
    enum State
    {
        CLOSED_LISTEN,
        START,
        CLOSED_LISTEN_RCVD_SYN,
        SYN_RCVD,
        SYN_SENT,
        SYN_SENT_RCVD_SYN_ACK,
        ESTABLISHED,
        ESTABLISHED_RCVD_FIN,
        CLOSE_WAIT,
        LAST_ACK,
        FIN_WAIT,
        FIN_WAIT_2_RCVD_ACK,
        FIN_WAIT_RCVD_ACK_FIN,
        TIME_WAIT,
        FIN_WAIT_RCVD_FIN,
        CLOSING,
        STATES
    };

    enum Action
    {
        NOTHING,
        SYN,
        ACK,
        SYN_ACK,
        FIN,
        ACTIONS
    };

    State state = START;

    Client(Ptr<NetDevice> device, uint32_t firstSequence, Time timeout)
        : m_device(device),
          m_first(firstSequence),
          m_timeout(timeout)
    {
        device->SetReceiveCallback(MakeCallback(&Client::Receive, this));
    }

    // A segment that is out of place goes on the wire all the same, and the server makes of it what it will.
    void Act(Action action)
    {
        State before = std::exchange(state, AfterSending(action));
        if (action == NOTHING)
        {
            return;
        }
        if (state != before)
        {
            m_finSent |= action == FIN;
            if (before == CLOSED_LISTEN_RCVD_SYN || before == SYN_SENT_RCVD_SYN_ACK)
            {
                m_answerToSyn = action;
            }
            else if (action == ACK)
            {
                m_answerToFin = action;
            }
            if (action != ACK)
            {
                m_repetition.Cancel();
                m_repetition = Simulator::Schedule(m_timeout, &Client::Repeat, this, action);
            }
        }
        Send(action);
        Advance();
    }

    Time Silence() const
    {
        return Simulator::Now() - m_lastHeard;
    }

  private:
    State AfterSending(Action action) const
    {
        constexpr struct
        {
            State from;
            Action sent;
            State to;
        } moves[] = {
            {START, SYN, SYN_SENT},
            {CLOSED_LISTEN_RCVD_SYN, SYN_ACK, SYN_RCVD},
            {SYN_RCVD, FIN, FIN_WAIT},
            {SYN_SENT_RCVD_SYN_ACK, ACK, ESTABLISHED},
            {ESTABLISHED, FIN, FIN_WAIT},
            {ESTABLISHED_RCVD_FIN, ACK, CLOSE_WAIT},
            {CLOSE_WAIT, FIN, LAST_ACK},
            {FIN_WAIT_RCVD_ACK_FIN, ACK, TIME_WAIT},
            {FIN_WAIT_RCVD_FIN, ACK, CLOSING},
        };
        for (const auto& move : moves)
        {
            if (move.from == state && move.sent == action)
            {
                return move.to;
            }
        }
        return state;
    }

    State AfterArrivals() const
    {
        switch (state)
        {
        case START:
        case SYN_SENT:
        case CLOSED_LISTEN_RCVD_SYN:
            return !m_serverFirst ? state : m_synAcked ? SYN_SENT_RCVD_SYN_ACK : CLOSED_LISTEN_RCVD_SYN;
        case SYN_RCVD:
            return m_synAcked ? ESTABLISHED : state;
        case ESTABLISHED:
            return m_finReceived ? ESTABLISHED_RCVD_FIN : state;
        case LAST_ACK:
            return m_finAcked ? CLOSED_LISTEN : state;
        case FIN_WAIT:
            return m_finAcked ? FIN_WAIT_2_RCVD_ACK : m_finReceived ? FIN_WAIT_RCVD_FIN : state;
        case FIN_WAIT_2_RCVD_ACK:
            return m_finReceived ? FIN_WAIT_RCVD_ACK_FIN : state;
        case CLOSING:
            return m_finAcked ? TIME_WAIT : state;
        default:
            return state;
        }
    }

    void Advance()
    {
        while (AfterArrivals() != state)
        {
            state = AfterArrivals();
        }
    }

    bool Receive(Ptr<NetDevice>, Ptr<const Packet> arrived, uint16_t, const Address&)
    {
        Ptr<Packet> packet = arrived->Copy();
        Ipv4Header ip;
        TcpHeader tcp;
        packet->RemoveHeader(ip);
        packet->RemoveHeader(tcp);
        m_lastHeard = Simulator::Now();
        uint8_t flags = tcp.GetFlags();
        if (flags & TcpHeader::RST)
        {
            state = state == TIME_WAIT ? state : CLOSED_LISTEN; // RFC 1337
            return true;
        }
        if (flags & TcpHeader::ACK)
        {
            m_finAcked |= tcp.GetAckNumber() == m_first + 2;
            m_synAcked |= tcp.GetAckNumber() == m_first + 1 || m_finAcked;
        }
        if (flags & TcpHeader::SYN)
        {
            m_serverFirst = tcp.GetSequenceNumber();
            Send(m_answerToSyn);
        }
        if (flags & TcpHeader::FIN)
        {
            m_finReceived = true;
            Send(m_answerToFin);
        }
        Advance();
        return true;
    }

    void Repeat(Action action)
    {
        if (!(action == FIN ? m_finAcked : m_synAcked))
        {
            Send(action);
            m_repetition = Simulator::Schedule(m_timeout, &Client::Repeat, this, action);
        }
    }

    void Send(Action action)
    {
        if (action == NOTHING)
        {
            return;
        }
        constexpr uint8_t flags[] = {0, TcpHeader::SYN, TcpHeader::ACK, TcpHeader::SYN | TcpHeader::ACK,
                                     TcpHeader::FIN | TcpHeader::ACK};
        int32_t sentBefore = action == ACK ? 1 + (m_finSent || m_finAcked) : action == FIN;
        TcpHeader tcp;
        tcp.SetSourcePort(CLIENT_PORT);
        tcp.SetDestinationPort(SERVER_PORT);
        tcp.SetFlags(flags[action]);
        tcp.SetSequenceNumber(m_first + sentBefore);
        if (action != SYN && m_serverFirst)
        {
            tcp.SetAckNumber(*m_serverFirst + (m_answerToFin == NOTHING ? 1 : 2));
        }
        tcp.EnableChecksums();
        tcp.InitializeChecksum(Ipv4Address(CLIENT_ADDRESS), Ipv4Address(SERVER_ADDRESS), TcpL4Protocol::PROT_NUMBER);
        auto packet = Create<Packet>();
        packet->AddHeader(tcp);

        Ipv4Header ip;
        ip.SetSource(CLIENT_ADDRESS);
        ip.SetDestination(SERVER_ADDRESS);
        ip.SetProtocol(TcpL4Protocol::PROT_NUMBER);
        ip.SetPayloadSize(packet->GetSize());
        ip.SetTtl(64);
        ip.EnableChecksum();
        packet->AddHeader(ip);
        m_device->Send(packet, m_device->GetBroadcast(), IPV4);
    }

    Ptr<NetDevice> m_device;
    SequenceNumber32 m_first;
    Time m_timeout;
    EventId m_repetition;
    bool m_finSent = false;
    Action m_answerToSyn = NOTHING;
    Action m_answerToFin = NOTHING;

    // What has arrived.
    std::optional<SequenceNumber32> m_serverFirst;
    bool m_synAcked = false;
    bool m_finReceived = false;
    bool m_finAcked = false;
    Time m_lastHeard;
};

} // namespace handshake
