#ifndef FASTENV_GYM_ENV_H
#define FASTENV_GYM_ENV_H

#include "container.h"
#include "spaces.h"

namespace ns3
{

class OpenGymInterface;

/// A scenario's side of an environment. If it sets no interface, it uses `OpenGymInterface::Get()` when there is an agent.
class OpenGymEnv : public Object
{
  public:
    OpenGymEnv();
    ~OpenGymEnv() override;
    static TypeId GetTypeId();

    virtual Ptr<OpenGymSpace> GetActionSpace() = 0;
    virtual Ptr<OpenGymSpace> GetObservationSpace() = 0;
    virtual bool GetGameOver() = 0;
    virtual Ptr<OpenGymDataContainer> GetObservation() = 0;
    virtual float GetReward() = 0;
    virtual std::string GetExtraInfo() = 0;
    virtual bool ExecuteActions(Ptr<OpenGymDataContainer> action) = 0;

    void SetOpenGymInterface(Ptr<OpenGymInterface> interface);
    /// Send the state, wait for the agent's action, and execute it.
    void Notify();
    /// Stream the observation, reward and text, and go on at once.
    void NotifyWithoutAction();
    void NotifySimulationEnd();

  protected:
    Ptr<OpenGymInterface> m_openGymInterface;

  private:
    bool Connect();
};

} // namespace ns3

#endif
