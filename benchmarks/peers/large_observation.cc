// Shows the same container of `bytes` bytes at every step, so that only the bridge is timed.
#include <ns3/ai-module.h>
#include <ns3/command-line.h>

#include <unistd.h>

using namespace ns3;

int
main(int argc, char* argv[])
{
    uint32_t bytes = 1;
    uint32_t napUs = 0;
    CommandLine line;
    line.AddValue("bytes", "The observation's size", bytes);
    line.AddValue("napUs", "How long to sleep before each observation", napUs);
    line.Parse(argc, argv);

    std::vector<uint32_t> shape{bytes};
    auto observation = CreateObject<OpenGymBoxContainer<uint8_t>>(shape);
    observation->SetData(std::vector<uint8_t>(bytes, 1));
    auto interface = OpenGymInterface::Get();
    interface->SetGetObservationSpaceCb(Callback<Ptr<OpenGymSpace>>(
        [&]() -> Ptr<OpenGymSpace> { return CreateObject<OpenGymBoxSpace>(0, 255, shape, TypeNameGet<uint8_t>()); }));
    interface->SetGetObservationCb(
        Callback<Ptr<OpenGymDataContainer>>([&]() -> Ptr<OpenGymDataContainer> { return observation; }));
    while (true)
    {
        interface->NotifyCurrentState();
        if (napUs)
        {
            usleep(napUs);
        }
    }
}
