// A scenario that does whatever its settings say, so that the tests compile one program.
#include <ns3/ai-module.h>
#include <ns3/command-line.h>
#include <ns3/config.h>
#include <ns3/global-value.h>
#include <ns3/random-variable-stream.h>
#include <ns3/rng-seed-manager.h>
#include <ns3/simulator.h>
#include <ns3/string.h>
#include <ns3/uinteger.h>

#include <csignal>
#include <ctime>
#include <fstream>
#include <iostream>
#include <unistd.h>

using namespace ns3;

// Made before main, where a fork at the wrong moment would give it the same draws in every episode.
Ptr<UniformRandomVariable> g_random = CreateObject<UniformRandomVariable>();

std::string g_mode = "count", g_space = "D,3", g_fault, g_container = "float", g_value = "0", g_text, g_file, g_setter;
uint32_t g_steps = 1000000000, g_faultAt = 1, g_overAt = -1, g_textSize = 0, g_streamed = 0, g_napUs = 0, g_step = 0;
bool g_flag = false;
double g_lastAction = 0;
Ptr<OpenGymDataContainer> g_echo;

template <typename Visit>
void
WithTypeNamed(const std::string& name, Visit visit)
{
    auto one = [&](auto zero) { return name == TypeNameGet<decltype(zero)>() && (visit(zero), true); };
    one(bool()) || one(int8_t()) || one(int16_t()) || one(int32_t()) || one(int64_t()) || one(uint8_t()) ||
        one(uint16_t()) || one(uint32_t()) || one(uint64_t()) || one(float()) || one(double()) || one(0.0L);
}

// Words between commas: D,n or B,dtype,rank,lengths... or T,n,items... or M,n,key,item,...
std::pair<Ptr<OpenGymSpace>, Ptr<OpenGymDataContainer>>
SpaceAndZero(std::istream& words)
{
    auto word = [&] {
        std::string text;
        std::getline(words, text, ',');
        return text;
    };
    std::string kind = word();
    if (kind == "D")
    {
        return {CreateObject<OpenGymDiscreteSpace>(std::stoi(word())), CreateObject<OpenGymDiscreteContainer>()};
    }
    if (kind == "B")
    {
        std::string dtype = word();
        dtype = dtype == "long_double" ? "long double" : dtype;
        std::vector<uint32_t> shape(std::stoi(word()));
        std::size_t count = 1;
        for (auto& length : shape)
        {
            count *= length = std::stoul(word());
        }
        Ptr<OpenGymDataContainer> zeros;
        WithTypeNamed(count > 1 << 24 ? "" : dtype, [&](auto zero) {
            auto box = CreateObject<OpenGymBoxContainer<decltype(zero)>>(shape);
            box->SetData(std::vector<decltype(zero)>(count));
            zeros = box;
        });
        return {CreateObject<OpenGymBoxSpace>(-1e30, 1e30, shape, dtype), zeros};
    }
    auto tupleSpace = CreateObject<OpenGymTupleSpace>();
    auto tuple = CreateObject<OpenGymTupleContainer>();
    auto dictSpace = CreateObject<OpenGymDictSpace>();
    auto dict = CreateObject<OpenGymDictContainer>();
    for (int count = std::stoi(word()); count > 0; count--)
    {
        std::string key = kind == "M" ? word() : "";
        auto [space, zero] = SpaceAndZero(words);
        tupleSpace->Add(space);
        tuple->Add(zero);
        dictSpace->Add(key, space);
        dict->Add(key, zero);
    }
    if (kind == "M")
    {
        return {dictSpace, dict};
    }
    return {tupleSpace, tuple};
}

Ptr<OpenGymSpace>
GivenSpace()
{
    std::istringstream words(g_space);
    auto [space, zero] = SpaceAndZero(words);
    g_echo = zero;
    return space;
}

Ptr<OpenGymSpace>
ObservationSpace()
{
    if (g_mode == "echo" || g_mode == "convert" || g_mode == "still" || g_mode == "deaf")
    {
        return GivenSpace();
    }
    std::vector<float> low{0, 0, 0, 0, 0}, high{1e9, 1, 1e9, 1e16, 3e9};
    return CreateObject<OpenGymBoxSpace>(low, high, std::vector<uint32_t>{5}, TypeNameGet<double>());
}

Ptr<OpenGymSpace>
ActionSpace()
{
    return g_mode == "still" ? Ptr<OpenGymSpace>(CreateObject<OpenGymDiscreteSpace>(3)) : GivenSpace();
}

bool
IsFaulty(const char* fault)
{
    return g_step == g_faultAt && g_fault == fault;
}

Ptr<OpenGymDataContainer>
Observation()
{
    if (g_mode == "echo" || g_mode == "still" || g_mode == "deaf" || IsFaulty("kind"))
    {
        return g_echo;
    }
    if (g_mode == "convert")
    {
        WithTypeNamed(g_container, [&](auto zero) {
            auto box = CreateObject<OpenGymBoxContainer<decltype(zero)>>();
            box->AddValue(std::stold(g_value));
            g_echo = box;
        });
        return g_echo;
    }
    auto box = CreateObject<OpenGymBoxContainer<double>>();
    box->SetData({double(g_step), g_random->GetValue(), g_lastAction, double(RngSeedManager::GetRun()), double(rand())});
    if (IsFaulty("size"))
    {
        std::cout << "unflushed";
        box->AddValue(0);
    }
    return IsFaulty("null") ? nullptr : box;
}

bool
Execute(Ptr<OpenGymDataContainer> action)
{
    if (g_mode == "echo")
    {
        g_echo = action;
    }
    else if (g_mode == "cast")
    {
        g_text = "null";
        WithTypeNamed(g_container, [&](auto zero) {
            if (auto box = DynamicCast<OpenGymBoxContainer<decltype(zero)>>(action))
            {
                std::ostringstream text;
                text << box << " of rank " << box->GetShape().size();
                g_text = text.str();
            }
        });
    }
    else if (g_mode == "keep")
    {
        auto tuple = DynamicCast<OpenGymTupleContainer>(action);
        static Ptr<OpenGymDataContainer> first = tuple ? tuple->Get(1) : action;
        g_lastAction = DynamicCast<OpenGymDiscreteContainer>(first)->GetValue();
    }
    else if (g_mode != "deaf")
    {
        g_lastAction = DynamicCast<OpenGymDiscreteContainer>(action)->GetValue();
    }
    return true;
}

float
Reward()
{
    return g_step + g_lastAction / 4;
}

bool
GameOver()
{
    return g_step == g_overAt;
}

std::string
Text()
{
    std::string text = g_flag ? "flag" : g_text;
    for (uint32_t index = 0; index < g_textSize; index++)
    {
        text += 'a' + (index + g_step) % 26;
    }
    return text;
}

class Socket : public OpenGymEnv
{
  public:
    Socket(std::string name)
        : m_name(name)
    {
        SetOpenGymInterface(OpenGymInterface::Get());
    }

    Ptr<OpenGymSpace> GetActionSpace() override { return ActionSpace(); }
    Ptr<OpenGymSpace> GetObservationSpace() override { return ObservationSpace(); }
    bool GetGameOver() override { return GameOver(); }
    Ptr<OpenGymDataContainer> GetObservation() override { return Observation(); }
    float GetReward() override { return Reward(); }
    std::string GetExtraInfo() override { return m_name + std::to_string(m_actions); }
    bool ExecuteActions(Ptr<OpenGymDataContainer> action) override { return ++m_actions && Execute(action); }

  private:
    std::string m_name;
    int m_actions{0};
};

void
Misbehave()
{
    if (g_napUs)
    {
        usleep(g_napUs);
    }
    if (IsFaulty("abort"))
    {
        std::cerr << std::string(100000, '.') << '\n';
        NS_FATAL_ERROR("the last words");
    }
    if (IsFaulty("segfault"))
    {
        raise(SIGSEGV);
    }
    if (IsFaulty("exit0") || IsFaulty("exit3"))
    {
        std::exit(g_fault == "exit3" ? 3 : 0);
    }
    if (IsFaulty("grandchild") && fork() == 0)
    {
        pause();
    }
    while (IsFaulty("hang"))
    {
        pause();
    }
    for (int line = 0; IsFaulty("flood") && line < 2000; line++)
    {
        std::cout << std::string(999, 'o') << '\n';
        std::cerr << std::string(999, 'e') << '\n';
    }
}

void
Tick(Ptr<OpenGymInterface> interface, std::vector<Ptr<Socket>> sockets)
{
    Misbehave();
    for (uint32_t count = 0; count < g_streamed; count++)
    {
        interface->NotifyWithoutAction();
    }
    if (!sockets.empty())
    {
        sockets[g_step % sockets.size()]->Notify();
    }
    else if (g_mode != "stream")
    {
        interface->NotifyCurrentState();
    }
    if (++g_step < g_steps)
    {
        Simulator::Schedule(MilliSeconds(1), Tick, interface, sockets);
    }
}

int
main(int argc, char* argv[])
{
    CommandLine line;
    line.AddValue("mode", "", g_mode);
    line.AddValue("space", "", g_space);
    line.AddValue("fault", "", g_fault);
    line.AddValue("faultAt", "", g_faultAt);
    line.AddValue("container", "", g_container);
    line.AddValue("value", "", g_value);
    line.AddValue("text", "", Callback<bool, const std::string&>([](const std::string& text) { return g_text = text, true; }));
    line.AddValue("textSize", "", g_textSize);
    line.AddValue("file", "", g_file);
    line.AddValue("steps", "", g_steps);
    line.AddValue("overAt", "", g_overAt);
    line.AddValue("streamed", "", g_streamed);
    line.AddValue("napUs", "", g_napUs);
    line.AddValue("flag", "", g_flag);
    line.AddValue("setter", "", g_setter);
    line.Parse(argc, argv);
    if (g_setter == "file")
    {
        Config::SetGlobalFailSafe("RngRun", StringValue("12345")); // as ConfigStore does
    }
    else if (g_setter == "bind")
    {
        GlobalValue::Bind("RngRun", UintegerValue(12345));
    }
    else
    {
        RngSeedManager::SetRun(12345);
    }

    auto interface = OpenGymInterface::Get();
    interface->SetGetActionSpaceCb(MakeCallback(ActionSpace));
    interface->SetGetObservationSpaceCb(MakeCallback(ObservationSpace));
    interface->SetGetObservationCb(MakeCallback(Observation));
    interface->SetGetRewardCb(MakeCallback(Reward));
    interface->SetGetGameOverCb(MakeCallback(GameOver));
    interface->SetGetExtraInfoCb(MakeCallback(Text));
    interface->SetExecuteActionsCb(MakeCallback(Execute));
    std::vector<Ptr<Socket>> sockets;
    if (g_mode == "sockets")
    {
        sockets = {CreateObject<Socket>("a"), CreateObject<Socket>("b")};
    }
    if (g_mode == "alone")
    {
        std::cout << RngSeedManager::GetRun() << ' ' << GivenSpace() << ' ' << g_echo;
        return 0;
    }
    if (g_mode == "lookup")
    {
        g_text = TypeId::LookupByName(g_text).GetParent().GetName();
    }

    static std::ofstream file(g_file, std::ios::app);
    file << "began ";
    Simulator::Schedule(Seconds(0), Tick, interface, sockets);
    Simulator::Run();
    interface->NotifySimulationEnd();
    interface->NotifySimulationEnd();
    if (g_fault == "linger")
    {
        pause();
    }
    for (auto start = std::clock(); g_fault == "toil" && std::clock() - start < CLOCKS_PER_SEC / 10;)
    {
    }
    usleep(g_file.empty() ? 0 : 200000);
    file << "finished ";
    Simulator::Destroy();
}
