// An application on ns-3's own TCP stack. It only listens, connects and closes: the stack sends every segment.
#pragma once

#include "client.h"

#include <ns3/inet-socket-address.h>
#include <ns3/node.h>
#include <ns3/random-variable-stream.h>
#include <ns3/tcp-socket-base.h>
#include <ns3/tcp-socket-factory.h>

#include <string>

namespace handshake
{

class Server
{
  public:
    std::string states; // that the socket has been in, with spaces between them

    Server(Ptr<Node> node, double opens, double patience, Time step)
        : m_socket(DynamicCast<TcpSocketBase>(Socket::CreateSocket(node, TcpSocketFactory::GetTypeId()))),
          m_patience(patience),
          m_step(step)
    {
        m_socket->TraceConnectWithoutContext("State", MakeCallback(&Server::Changed, this));
        m_socket->TraceConnectWithoutContext("Tx", MakeCallback(&Server::Sent, this));
        m_socket->Bind(InetSocketAddress(SERVER_ADDRESS, SERVER_PORT));
        m_socket->Listen();
        if (m_uniform->GetValue() < opens)
        {
            Simulator::Schedule(step * m_uniform->GetValue(0, 1.1), &Server::Open, this);
        }
    }

  private:
    // TcpSocketBase traces its state, but has no way to ask for it.
    struct Inside : TcpSocketBase
    {
        static TcpStates_t StateOf(const TcpSocketBase& socket)
        {
            return (socket.*&Inside::m_state).Get();
        }
    };

    TcpSocket::TcpStates_t State() const
    {
        return Inside::StateOf(*m_socket);
    }

    // A SYN forks the listening socket, and the fork first shows itself by sending. There is one connection only.
    void Sent(Ptr<const Packet>, const TcpHeader&, Ptr<const TcpSocketBase> sender)
    {
        if (sender != m_socket && State() == TcpSocket::LISTEN)
        {
            Ptr<TcpSocketBase> listener = std::exchange(m_socket, ConstCast<TcpSocketBase>(sender));
            listener->TraceDisconnectWithoutContext("State", MakeCallback(&Server::Changed, this));
            listener->Close();
            m_socket->TraceConnectWithoutContext("State", MakeCallback(&Server::Changed, this));
            Changed(TcpSocket::LISTEN, State());
        }
    }

    void Changed(TcpSocket::TcpStates_t, TcpSocket::TcpStates_t state)
    {
        states += (states.empty() ? "" : " ") + std::string(TcpSocket::TcpStateName[state]);
        if (state == TcpSocket::ESTABLISHED && m_patience > 0)
        {
            double wait = CreateObject<ExponentialRandomVariable>()->GetValue(m_patience, 0);
            Simulator::Schedule(Seconds(wait), &Server::CloseFrom, this, state);
        }
        else if (state == TcpSocket::CLOSE_WAIT)
        {
            Simulator::Schedule(m_step * m_uniform->GetValue(0.5, 2), &Server::CloseFrom, this, state);
        }
    }

    void Open()
    {
        if (State() == TcpSocket::LISTEN)
        {
            m_socket->Connect(InetSocketAddress(CLIENT_ADDRESS, CLIENT_PORT));
        }
    }

    void CloseFrom(TcpSocket::TcpStates_t state)
    {
        if (State() == state)
        {
            m_socket->Close();
        }
    }

    Ptr<TcpSocketBase> m_socket;
    double m_patience;
    Time m_step;
    Ptr<UniformRandomVariable> m_uniform = CreateObject<UniformRandomVariable>();
};

} // namespace handshake
