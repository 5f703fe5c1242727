// Uses the interface just as ns3-ai's tutorial does: a subclass with its own type, and no simulator events.
#include <ns3/ai-module.h>

#include <iostream>

namespace ns3
{

class Adder : public OpenGymEnv
{
  public:
    // The tutorial shows no constructor, so this one sets no interface.
    Adder() = default;
    ~Adder() override = default;
    void DoDispose() override {}

    static TypeId GetTypeId()
    {
        static TypeId id = TypeId("ns3::Adder").SetParent<OpenGymEnv>().SetGroupName("OpenGym");
        return id;
    }

    uint32_t Add(uint32_t left, uint32_t right)
    {
        m_terms = {left, right};
        Notify();
        return m_answer;
    }

    Ptr<OpenGymSpace> GetActionSpace() override { return Numbers(1, 20); }
    Ptr<OpenGymSpace> GetObservationSpace() override { return Numbers(2, 10); }
    bool GetGameOver() override { return false; }
    float GetReward() override { return 0; }
    std::string GetExtraInfo() override { return ""; }

    Ptr<OpenGymDataContainer> GetObservation() override
    {
        std::vector<uint32_t> two = {2};
        Ptr<OpenGymBoxContainer<uint32_t>> terms = CreateObject<OpenGymBoxContainer<uint32_t>>(two);
        for (uint32_t term : m_terms)
        {
            terms->AddValue(term);
        }
        return terms;
    }

    bool ExecuteActions(Ptr<OpenGymDataContainer> action) override
    {
        m_answer = DynamicCast<OpenGymBoxContainer<uint32_t>>(action)->GetValue(0);
        return true;
    }

  private:
    static Ptr<OpenGymBoxSpace> Numbers(uint32_t count, int most)
    {
        std::vector<uint32_t> shape = {count};
        return CreateObject<OpenGymBoxSpace>(0, most, shape, TypeNameGet<uint32_t>());
    }

    std::vector<uint32_t> m_terms;
    uint32_t m_answer{0};
};

} // namespace ns3

int
main()
{
    auto adder = ns3::CreateObject<ns3::Adder>();
    for (uint32_t left : {1, 4, 10})
    {
        std::cout << adder->Add(left, 7) << ';';
    }
    adder->NotifySimulationEnd();
    std::cout << "done";
}
