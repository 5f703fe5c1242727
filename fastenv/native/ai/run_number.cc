// These take the place of ns-3's own. Many scenarios set a constant run number, in their code or through a ConfigStore's
// file, which would make every episode alike.
#include "launch.h"

#include <ns3/fatal-error.h>
#include <ns3/global-value.h>
#include <ns3/rng-seed-manager.h>
#include <ns3/uinteger.h>

namespace ns3
{

bool
GlobalValue::BindFailSafe(std::string name, const AttributeValue& value)
{
    for (auto global = Begin(); global != End(); ++global)
    {
        if ((*global)->GetName() != name)
        {
            continue;
        }
        bool isSet = (*global)->SetValue(value);
        if (isSet && name == "RngRun" && fastenv::g_episode)
        {
            const fe_request& request = fastenv::g_episode->request;
            uint64_t run = request.run_offset < 0 ? request.run : RngSeedManager::GetRun() + request.run_offset;
            (*global)->SetValue(UintegerValue(run));
        }
        return isSet;
    }
    return false;
}

void
GlobalValue::Bind(std::string name, const AttributeValue& value)
{
    if (!BindFailSafe(name, value))
    {
        NS_FATAL_ERROR("there is no global value " << name << ", or it cannot take this value");
    }
}

// Some distributions link ns-3 so that its calls to itself cannot be replaced.
void
RngSeedManager::SetRun(uint64_t run)
{
    GlobalValue::Bind("RngRun", UintegerValue(run));
}

} // namespace ns3
