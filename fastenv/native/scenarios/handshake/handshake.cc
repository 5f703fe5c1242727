// The agent opens and closes a connection to ns-3's TCP stack, one raw segment at a time, over a link that loses
// packets. The spaces and rewards are those of fastenv/Tcp-v0.

#include "server.h"

#include <ns3/ai-module.h>
#include <ns3/boolean.h>
#include <ns3/command-line.h>
#include <ns3/config.h>
#include <ns3/error-model.h>
#include <ns3/internet-stack-helper.h>
#include <ns3/ipv4-address-helper.h>
#include <ns3/point-to-point-helper.h>
#include <ns3/point-to-point-net-device.h>
#include <ns3/string.h>

#include <cstdlib>
#include <iostream>

namespace handshake
{

constexpr double STEP = 0.1; // seconds, as are the rest
constexpr double SERVER_TIMEOUT = 0.15;
// Longer than the server's, because ns-3 takes a repeated FIN in LAST_ACK as leave to close without a word.
constexpr double CLIENT_TIMEOUT = 0.45;
constexpr double QUIET_TIME = 2; // that ends time_wait

void
Require(bool holds, const char* name, double value, const char* expected)
{
    if (!holds)
    {
        std::cerr << name << " is " << value << ", but it must be " << expected << std::endl;
        std::exit(2);
    }
}

// Given a plain string, CommandLine would stop at the first space.
struct Path : std::string
{
    friend std::istream& operator>>(std::istream& words, Path& path)
    {
        return std::getline(words, path, '\0');
    }
};

class HandshakeEnv : public OpenGymEnv
{
  public:
    HandshakeEnv(Client& client, const Server& server)
        : m_client(client),
          m_server(server)
    {
        SetOpenGymInterface(OpenGymInterface::Get());
        Simulator::Schedule(Seconds(STEP), &HandshakeEnv::EndStep, this);
    }

    Ptr<OpenGymSpace> GetActionSpace() override
    {
        return CreateObject<OpenGymDiscreteSpace>(Client::ACTIONS);
    }

    Ptr<OpenGymSpace> GetObservationSpace() override
    {
        return CreateObject<OpenGymDiscreteSpace>(Client::STATES, TypeNameGet<int32_t>());
    }

    Ptr<OpenGymDataContainer> GetObservation() override
    {
        auto observation = CreateObject<OpenGymDiscreteContainer>(Client::STATES);
        observation->SetValue(m_client.state);
        return observation;
    }

    bool ExecuteActions(Ptr<OpenGymDataContainer> container) override
    {
        auto action = Client::Action(DynamicCast<OpenGymDiscreteContainer>(container)->GetValue());
        m_before = m_client.state;
        m_reward = action == Client::NOTHING ? -1 : -2;
        m_client.Act(action);
        if (m_client.state == Client::TIME_WAIT)
        {
            Simulator::Schedule(Seconds(QUIET_TIME), &HandshakeEnv::WaitForQuiet, this);
        }
        else
        {
            Simulator::Schedule(Seconds(STEP), &HandshakeEnv::EndStep, this);
        }
        return true;
    }

    bool GetGameOver() override
    {
        return m_client.state == Client::CLOSED_LISTEN;
    }

    float GetReward() override
    {
        return m_reward;
    }

    std::string GetExtraInfo() override
    {
        return m_server.states;
    }

  private:
    void WaitForQuiet()
    {
        if (m_client.Silence() < Seconds(QUIET_TIME))
        {
            Simulator::Schedule(Seconds(QUIET_TIME) - m_client.Silence(), &HandshakeEnv::WaitForQuiet, this);
            return;
        }
        m_client.state = Client::CLOSED_LISTEN;
        m_reward += 200;
        EndStep();
    }

    void EndStep()
    {
        if (m_client.state == Client::ESTABLISHED && m_before != Client::ESTABLISHED)
        {
            m_reward += 10;
        }
        if (GetGameOver())
        {
            Simulator::Stop();
        }
        else
        {
            Notify();
        }
    }

    Client& m_client;
    const Server& m_server;
    Client::State m_before = Client::START;
    float m_reward = 0;
};

NetDeviceContainer
LossyLink(const NodeContainer& ends, double loss)
{
    PointToPointHelper link;
    link.SetDeviceAttribute("DataRate", StringValue("10Mbps"));
    link.SetChannelAttribute("Delay", StringValue("10ms"));
    NetDeviceContainer devices = link.Install(ends);
    for (uint32_t end = 0; end < 2; end++)
    {
        auto errors = CreateObject<RateErrorModel>();
        errors->SetUnit(RateErrorModel::ERROR_UNIT_PACKET);
        errors->SetRate(loss);
        DynamicCast<PointToPointNetDevice>(devices.Get(end))->SetReceiveErrorModel(errors);
    }
    return devices;
}

void
InstallStack(Ptr<NetDevice> device)
{
    Config::SetGlobal("ChecksumEnabled", BooleanValue(true));
    for (const char* timer : {"ns3::TcpSocket::ConnTimeout", "ns3::TcpSocketBase::MinRto"})
    {
        Config::SetDefault(timer, TimeValue(Seconds(SERVER_TIMEOUT)));
    }
    Config::SetDefault("ns3::RttEstimator::InitialEstimation", StringValue("20ms"));
    Config::SetDefault("ns3::TcpSocketBase::MaxSegLifetime", StringValue("0.5"));
    InternetStackHelper stack;
    stack.SetIpv6StackInstall(false);
    stack.Install(device->GetNode());
    Ipv4AddressHelper("10.0.0.0", "255.255.255.0").Assign(device);
}

} // namespace handshake

int
main(int argc, char* argv[])
{
    using namespace handshake;

    double loss = 0.1;
    double serverOpens = 0.1;
    double serverPatience = 0.25;
    Path pcap;
    CommandLine line;
    line.Usage("Open and close a TCP connection, one segment at a time.");
    line.AddValue("loss", "Probability that a packet is lost, each way", loss);
    line.AddValue("serverOpens", "Probability that the server connects to the client", serverOpens);
    line.AddValue("serverPatience", "Mean seconds until the server closes first; 0 for never", serverPatience);
    line.AddValue("pcap", "A file for the packets that the client sends and receives", pcap);
    line.Parse(argc, argv);
    Require(loss >= 0 && loss <= 1, "loss", loss, "from 0 to 1");
    Require(serverOpens >= 0 && serverOpens <= 1, "serverOpens", serverOpens, "from 0 to 1");
    Require(serverPatience >= 0 && serverPatience <= 1e6, "serverPatience", serverPatience, "from 0 to 1e6 seconds");

    NodeContainer ends;
    ends.Create(2);
    NetDeviceContainer devices = LossyLink(ends, loss);
    InstallStack(devices.Get(1));
    uint32_t firstSequence = CreateObject<UniformRandomVariable>()->GetInteger(1, 1 << 30);
    Client client(devices.Get(0), firstSequence, Seconds(CLIENT_TIMEOUT));
    Server server(ends.Get(1), serverOpens, serverPatience, Seconds(STEP));
    if (!pcap.empty())
    {
        PointToPointHelper().EnablePcap(pcap, devices.Get(0), false, true);
    }
    auto env = CreateObject<HandshakeEnv>(client, server);
    Simulator::Run();
    env->NotifySimulationEnd();
    Simulator::Destroy();
}
