#include "link.h"
#include "objects.h"

#include <ns3/ns3-ai-gym-interface.h>

namespace ns3
{
namespace
{

// One for the process, however many interfaces it makes, and never destroyed, since destructors may notify.
fastenv::Link* g_link = nullptr;

template <typename Result, typename... Arguments>
Result
Ask(const Callback<Result, Arguments...>& callback,
    const Ptr<OpenGymEnv>& entity,
    Result (OpenGymEnv::*method)(Arguments...),
    const Arguments&... arguments)
{
    if (!callback.IsNull())
    {
        return callback(arguments...);
    }
    return entity ? (PeekPointer(entity)->*method)(arguments...) : Result();
}

} // namespace

FASTENV_TYPE(OpenGymEnv, Object, )
FASTENV_CONCRETE_TYPE(OpenGymInterface, Object)

OpenGymEnv::OpenGymEnv() = default;
OpenGymEnv::~OpenGymEnv() = default;

void
OpenGymEnv::SetOpenGymInterface(Ptr<OpenGymInterface> interface)
{
    m_openGymInterface = interface;
    interface->m_actionSpace.Nullify();
    interface->m_observationSpace.Nullify();
    interface->Adopt(this);
}

bool
OpenGymEnv::Connect()
{
    if (!m_openGymInterface && fastenv::g_episode)
    {
        SetOpenGymInterface(OpenGymInterface::Get());
    }
    return PeekPointer(m_openGymInterface);
}

void
OpenGymEnv::Notify()
{
    if (Connect())
    {
        m_openGymInterface->Notify(this);
    }
}

void
OpenGymEnv::NotifyWithoutAction()
{
    if (Connect())
    {
        m_openGymInterface->NotifyWithoutAction(this);
    }
}

void
OpenGymEnv::NotifySimulationEnd()
{
    if (m_openGymInterface)
    {
        m_openGymInterface->NotifySimulationEnd();
    }
}

Ptr<OpenGymInterface>
OpenGymInterface::Get()
{
    static auto interface = new Ptr<OpenGymInterface>(CreateObject<OpenGymInterface>());
    return *interface;
}

void
OpenGymInterface::Adopt(Ptr<OpenGymEnv> entity)
{
    m_entity = entity;
    if (m_hasCallbacks)
    {
        m_observation.Nullify();
        m_reward.Nullify();
        m_gameOver.Nullify();
        m_extraInfo.Nullify();
        m_execute.Nullify();
        m_hasCallbacks = false;
    }
}

void
OpenGymInterface::Init()
{
    if (!g_link)
    {
        Ptr<OpenGymSpace> observations = GetObservationSpace();
        g_link = new fastenv::Link(observations, GetActionSpace());
    }
}

void
OpenGymInterface::Report(bool asks)
{
    Init();
    if (g_link->IsStopping())
    {
        return;
    }
    if (g_link->HasEnded())
    {
        g_link->Stop();
    }
    Ptr<OpenGymDataContainer> observation = GetObservation();
    float reward = GetReward();
    uint32_t kind = Ask(m_gameOver, m_entity, &OpenGymEnv::GetGameOver) ? FE_GAME_OVER
                    : m_simulationEnded                                 ? FE_SIMULATION_END
                    : asks                                              ? FE_ASKS
                                                                        : FE_STREAMED;
    g_link->Send(kind, observation, reward, GetExtraInfo());
    observation = nullptr;
    if (kind == FE_ASKS)
    {
        ExecuteActions(g_link->AwaitAction());
    }
    else if (kind == FE_GAME_OVER && !m_simulationEnded)
    {
        g_link->Stop();
    }
}

void
OpenGymInterface::Notify(Ptr<OpenGymEnv> entity)
{
    Adopt(entity);
    Report(true);
}

void
OpenGymInterface::NotifyCurrentState()
{
    Report(true);
}

void
OpenGymInterface::NotifyWithoutAction(Ptr<OpenGymEnv> entity)
{
    if (entity)
    {
        Adopt(entity);
    }
    Report(false);
}

void
OpenGymInterface::NotifySimulationEnd()
{
    m_simulationEnded = true;
    if (g_link)
    {
        WaitForStop();
    }
}

void
OpenGymInterface::WaitForStop()
{
    if (!g_link || !g_link->HasEnded())
    {
        Report(true);
    }
}

Ptr<OpenGymSpace>
OpenGymInterface::GetActionSpace()
{
    return Ask(m_actionSpace, m_entity, &OpenGymEnv::GetActionSpace);
}

Ptr<OpenGymSpace>
OpenGymInterface::GetObservationSpace()
{
    return Ask(m_observationSpace, m_entity, &OpenGymEnv::GetObservationSpace);
}

Ptr<OpenGymDataContainer>
OpenGymInterface::GetObservation()
{
    return Ask(m_observation, m_entity, &OpenGymEnv::GetObservation);
}

float
OpenGymInterface::GetReward()
{
    return Ask(m_reward, m_entity, &OpenGymEnv::GetReward);
}

bool
OpenGymInterface::IsGameOver()
{
    return Ask(m_gameOver, m_entity, &OpenGymEnv::GetGameOver) || m_simulationEnded;
}

std::string
OpenGymInterface::GetExtraInfo()
{
    return Ask(m_extraInfo, m_entity, &OpenGymEnv::GetExtraInfo);
}

bool
OpenGymInterface::ExecuteActions(Ptr<OpenGymDataContainer> action)
{
    return Ask(m_execute, m_entity, &OpenGymEnv::ExecuteActions, action);
}

void
OpenGymInterface::SetGetActionSpaceCb(Callback<Ptr<OpenGymSpace>> callback)
{
    m_actionSpace = callback;
}

void
OpenGymInterface::SetGetObservationSpaceCb(Callback<Ptr<OpenGymSpace>> callback)
{
    m_observationSpace = callback;
}

void
OpenGymInterface::SetGetObservationCb(Callback<Ptr<OpenGymDataContainer>> callback)
{
    m_observation = callback;
    m_hasCallbacks = true;
}

void
OpenGymInterface::SetGetRewardCb(Callback<float> callback)
{
    m_reward = callback;
    m_hasCallbacks = true;
}

void
OpenGymInterface::SetGetGameOverCb(Callback<bool> callback)
{
    m_gameOver = callback;
    m_hasCallbacks = true;
}

void
OpenGymInterface::SetGetExtraInfoCb(Callback<std::string> callback)
{
    m_extraInfo = callback;
    m_hasCallbacks = true;
}

void
OpenGymInterface::SetExecuteActionsCb(Callback<bool, Ptr<OpenGymDataContainer>> callback)
{
    m_execute = callback;
    m_hasCallbacks = true;
}

} // namespace ns3
