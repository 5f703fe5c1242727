#ifndef FASTENV_GYM_INTERFACE_H
#define FASTENV_GYM_INTERFACE_H

#include "ns3-ai-gym-env.h"

#include <ns3/callback.h>

namespace ns3
{

/// The way to the agent. Each question goes to its callback if that is set, or else to the latest OpenGymEnv.
class OpenGymInterface : public Object
{
  public:
    static Ptr<OpenGymInterface> Get();
    static TypeId GetTypeId();

    /// Tell the agent the spaces. The first notification does so too.
    void Init();
    void Notify(Ptr<OpenGymEnv> entity);
    void NotifyCurrentState();
    void NotifyWithoutAction(Ptr<OpenGymEnv> entity = nullptr);
    /// Send the last state. The program then goes on to its end.
    void NotifySimulationEnd();
    void WaitForStop();

    Ptr<OpenGymSpace> GetActionSpace();
    Ptr<OpenGymSpace> GetObservationSpace();
    Ptr<OpenGymDataContainer> GetObservation();
    float GetReward();
    bool IsGameOver();
    std::string GetExtraInfo();
    bool ExecuteActions(Ptr<OpenGymDataContainer> action);

    void SetGetActionSpaceCb(Callback<Ptr<OpenGymSpace>> callback);
    void SetGetObservationSpaceCb(Callback<Ptr<OpenGymSpace>> callback);
    void SetGetObservationCb(Callback<Ptr<OpenGymDataContainer>> callback);
    void SetGetRewardCb(Callback<float> callback);
    void SetGetGameOverCb(Callback<bool> callback);
    void SetGetExtraInfoCb(Callback<std::string> callback);
    void SetExecuteActionsCb(Callback<bool, Ptr<OpenGymDataContainer>> callback);

  private:
    friend class OpenGymEnv;

    void Adopt(Ptr<OpenGymEnv> entity);
    void Report(bool asks);

    Ptr<OpenGymEnv> m_entity;
    bool m_hasCallbacks{false};
    bool m_simulationEnded{false};
    Callback<Ptr<OpenGymSpace>> m_actionSpace;
    Callback<Ptr<OpenGymSpace>> m_observationSpace;
    Callback<Ptr<OpenGymDataContainer>> m_observation;
    Callback<float> m_reward;
    Callback<bool> m_gameOver;
    Callback<std::string> m_extraInfo;
    Callback<bool, Ptr<OpenGymDataContainer>> m_execute;
};

} // namespace ns3

#endif
