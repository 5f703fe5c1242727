// TCP congestion control on a dumbbell:
//
//   senders ── access ── router ══ bottleneck ══ router ── access ── receivers

#include "flow.h"

#include <ns3/config.h>
#include <ns3/error-model.h>
#include <ns3/internet-stack-helper.h>
#include <ns3/ipv4-address-helper.h>
#include <ns3/ipv4-global-routing-helper.h>
#include <ns3/on-off-helper.h>
#include <ns3/packet-sink-helper.h>
#include <ns3/packet-sink.h>
#include <ns3/point-to-point-helper.h>
#include <ns3/point-to-point-net-device.h>
#include <ns3/queue.h>
#include <ns3/random-variable-stream.h>
#include <ns3/string.h>
#include <ns3/tcp-socket-factory.h>
#include <ns3/uinteger.h>

#include <sstream>

namespace congestion
{

constexpr uint16_t PORT = 5000;

class Dumbbell
{
  public:
    Dumbbell(const Settings& settings, Decisions& decisions)
        : m_settings(settings),
          m_decisions(decisions),
          m_addresses("10.0.0.0", "255.255.255.252")
    {
        Config::SetDefault("ns3::TcpSocket::SegmentSize", UintegerValue(settings.SegmentBytes()));
        Config::SetDefault("ns3::TcpSocket::SndBufSize", UintegerValue(2 * settings.LargestWindow()));
        Config::SetDefault("ns3::TcpSocket::RcvBufSize", UintegerValue(2 * settings.LargestWindow()));
        m_stack.SetIpv6StackInstall(false);
        m_left = AddNode();
        m_right = AddNode();
        NetDeviceContainer shared = Link(m_left, m_right, settings.bottleneck, MicroSeconds(10), settings.queue);
        m_queue = DynamicCast<PointToPointNetDevice>(shared.Get(0))->GetQueue();
        if (settings.loss > 0)
        {
            auto errors = CreateObject<RateErrorModel>();
            errors->SetUnit(RateErrorModel::ERROR_UNIT_PACKET);
            errors->SetRate(settings.loss);
            DynamicCast<PointToPointNetDevice>(shared.Get(1))->SetReceiveErrorModel(errors);
        }
        if (settings.cross > 0)
        {
            AddCrossTraffic();
        }
        auto starts = CreateObject<UniformRandomVariable>();
        for (uint32_t flow = 0; flow < settings.flows; flow++)
        {
            AddFlow(Seconds(starts->GetValue(0, 0.1)));
        }
        Ipv4GlobalRoutingHelper::PopulateRoutingTables();
    }

    std::string Summary() const
    {
        std::ostringstream json;
        json << std::setprecision(12) << "{\"decisions\": " << m_decisions.count
             << ", \"reward\": " << m_decisions.reward << ", \"checksum\": " << m_decisions.checksum
             << ", \"events\": " << Simulator::GetEventCount()
             << ", \"drops\": " << m_queue->GetTotalDroppedPackets() << ", \"flows\": [";
        for (size_t flow = 0; flow < m_flows.size(); flow++)
        {
            json << (flow ? ", " : "") << "{\"mbps\": " << m_sinks[flow]->GetTotalRx() * 8e-6 / m_settings.duration
                 << ", \"rtt_ms\": " << m_flows[flow]->rtt.Get() / 1e3 << "}";
        }
        return json.str() + "]}";
    }

  private:
    Ptr<Node> AddNode()
    {
        auto node = CreateObject<Node>();
        m_stack.Install(node);
        return node;
    }

    NetDeviceContainer Link(Ptr<Node> first, Ptr<Node> second, DataRate rate, Time delay, uint32_t queue)
    {
        PointToPointHelper link;
        link.DisableFlowControl(); // so there is no queue discipline, and the device's queue is the only one
        link.SetDeviceAttribute("DataRate", DataRateValue(rate));
        link.SetDeviceAttribute("Mtu", UintegerValue(m_settings.mtu));
        link.SetChannelAttribute("Delay", TimeValue(delay));
        link.SetQueue("ns3::DropTailQueue", "MaxSize", QueueSizeValue(QueueSize(PACKETS, queue)));
        NetDeviceContainer devices = link.Install(first, second);
        m_addresses.Assign(devices);
        m_addresses.NewNetwork();
        return devices;
    }

    Ptr<Node> AddHost(Ptr<Node> router)
    {
        Ptr<Node> host = AddNode();
        uint32_t wholeWindow = m_settings.LargestWindow() / m_settings.SegmentBytes() + 1;
        Link(host, router, m_settings.access, m_settings.delay, wholeWindow);
        return host;
    }

    static InetSocketAddress AddressOf(Ptr<Node> host)
    {
        return {host->GetObject<Ipv4>()->GetAddress(1, 0).GetLocal(), PORT};
    }

    void AddFlow(Time start)
    {
        Ptr<Node> sender = AddHost(m_left);
        Ptr<Node> receiver = AddHost(m_right);
        InetSocketAddress address = AddressOf(receiver);
        PacketSinkHelper sink("ns3::TcpSocketFactory", address);
        m_sinks.push_back(DynamicCast<PacketSink>(sink.Install(receiver).Get(0)));

        auto socket = DynamicCast<TcpSocketBase>(Socket::CreateSocket(sender, TcpSocketFactory::GetTypeId()));
        m_flows.push_back(CreateObject<Flow>(m_settings, m_decisions, m_flows.size(), socket));
        socket->SetCongestionControlAlgorithm(m_flows.back());
        socket->SetSendCallback(MakeCallback(&Dumbbell::KeepFull, this));
        Simulator::ScheduleWithContext(sender->GetId(), start, &Dumbbell::Connect, socket, address);
    }

    static void Connect(Ptr<TcpSocketBase> socket, InetSocketAddress address)
    {
        socket->Connect(address);
    }

    void KeepFull(Ptr<Socket> socket, uint32_t)
    {
        while (socket->GetTxAvailable() >= m_settings.SegmentBytes() &&
               socket->Send(Create<Packet>(m_settings.SegmentBytes())) > 0)
        {
        }
    }

    void AddCrossTraffic()
    {
        PacketSinkHelper("ns3::UdpSocketFactory", AddressOf(m_right)).Install(m_right);
        uint32_t payload = m_settings.mtu - 28;
        uint64_t rate = m_settings.cross * m_settings.bottleneck.GetBitRate() * payload / m_settings.mtu;
        OnOffHelper bursts("ns3::UdpSocketFactory", AddressOf(m_right));
        bursts.SetConstantRate(DataRate(std::max<uint64_t>(rate, 1)), payload);
        bursts.SetAttribute("OnTime", StringValue("ns3::UniformRandomVariable[Min=1|Max=4]"));
        bursts.SetAttribute("OffTime", StringValue("ns3::UniformRandomVariable[Min=1|Max=4]"));
        bursts.Install(m_left);
    }

    const Settings& m_settings;
    Decisions& m_decisions;
    InternetStackHelper m_stack;
    Ipv4AddressHelper m_addresses;
    Ptr<Node> m_left;
    Ptr<Node> m_right;
    Ptr<Queue<Packet>> m_queue;
    std::vector<Ptr<Flow>> m_flows;
    std::vector<Ptr<PacketSink>> m_sinks;
};

} // namespace congestion

int
main(int argc, char* argv[])
{
    congestion::Settings settings(argc, argv);
    congestion::Decisions decisions(settings);
    congestion::Dumbbell dumbbell(settings, decisions);
    ns3::Simulator::Stop(ns3::Seconds(settings.duration));
    ns3::Simulator::Run();
    decisions.End(dumbbell.Summary());
    ns3::Simulator::Destroy();
}
