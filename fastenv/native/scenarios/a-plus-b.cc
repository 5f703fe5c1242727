// The agent is shown two numbers from 0 to 10, and earns 1 for answering with their sum.
#include <ns3/ai-module.h>
#include <ns3/command-line.h>
#include <ns3/random-variable-stream.h>

using namespace ns3;

class SumEnv : public OpenGymEnv
{
  public:
    SumEnv()
    {
        SetOpenGymInterface(OpenGymInterface::Get());
    }

    void Ask(uint32_t a, uint32_t b)
    {
        m_a = a;
        m_b = b;
        Notify();
    }

    Ptr<OpenGymSpace> GetObservationSpace() override
    {
        return CreateObject<OpenGymBoxSpace>(0, 10, std::vector<uint32_t>{2}, TypeNameGet<uint32_t>());
    }

    Ptr<OpenGymSpace> GetActionSpace() override
    {
        return CreateObject<OpenGymBoxSpace>(0, 20, std::vector<uint32_t>{1}, TypeNameGet<uint32_t>());
    }

    Ptr<OpenGymDataContainer> GetObservation() override
    {
        auto numbers = CreateObject<OpenGymBoxContainer<uint32_t>>(std::vector<uint32_t>{2});
        numbers->AddValue(m_a);
        numbers->AddValue(m_b);
        return numbers;
    }

    bool ExecuteActions(Ptr<OpenGymDataContainer> action) override
    {
        m_wasRight = DynamicCast<OpenGymBoxContainer<uint32_t>>(action)->GetValue(0) == m_a + m_b;
        return true;
    }

    float GetReward() override
    {
        return m_wasRight;
    }

    bool GetGameOver() override
    {
        return false;
    }

    std::string GetExtraInfo() override
    {
        return "";
    }

  private:
    uint32_t m_a{0};
    uint32_t m_b{0};
    bool m_wasRight{false};
};

int
main(int argc, char* argv[])
{
    uint64_t rounds = 100;
    CommandLine commandLine;
    commandLine.AddValue("rounds", "How many sums to ask for", rounds);
    commandLine.Parse(argc, argv);

    auto random = CreateObject<UniformRandomVariable>();
    auto env = CreateObject<SumEnv>();
    for (uint64_t round = 0; round < rounds; round++)
    {
        uint32_t a = random->GetInteger(0, 10);
        env->Ask(a, random->GetInteger(0, 10));
    }
    env->NotifySimulationEnd();
}
